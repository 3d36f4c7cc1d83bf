"""Detects Gymnasium's normalising wrappers, whose running statistics no checkpoint saves."""

import logging
from collections.abc import Iterator
from typing import Any

from gymnasium import Env, wrappers
from gymnasium.vector import AsyncVectorEnv, VectorEnv

from pronk.errors import InputError

log = logging.getLogger(__name__)

_OBSERVATIONS = wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation
_REWARDS = wrappers.NormalizeReward, wrappers.vector.NormalizeReward


def check_normalizers(env: object, *, is_trained: bool, warn: bool) -> None:
    """Raises if a wrapper normalises observations, and warns if one normalises rewards.

    With `is_trained`, the policy already exists, so both are only warnings.
    """
    layers = list(_layers(env, set()))
    if name := _running(layers, _OBSERVATIONS, "obs_rms"):
        problem = (
            f"the wrapper {name} keeps running statistics that are not saved with the policy, "
            "so the saved policy plays worse than it trained; train without that wrapper, and "
            "with model.normalize_observations=true"
        )
        if not is_trained:
            raise InputError(problem)
        if warn:
            log.warning("%s", problem)
    if warn and (name := _running(layers, _REWARDS, "return_rms")):
        log.warning(
            "the wrapper %s rescales rewards by running statistics, so the reported returns are "
            "not the environment's own and can't be compared over time; train without that "
            "wrapper, and with scale_rewards in connectors.batch",
            name,
        )


def _running(layers: list[Any], kinds: tuple[type[Any], ...], statistics: str) -> str | None:
    """Returns the name of a wrapper of these kinds whose statistics are not frozen, if any."""
    for layer in layers:
        # A hand-written wrapper usually copies Gymnasium's name for its statistics.
        is_normalizer = isinstance(layer, kinds) or statistics in vars(layer)
        is_training = vars(layer).get("training", True)
        if is_normalizer and getattr(layer, "update_running_mean", is_training):
            return type(layer).__name__
        if (  # Its environments are in other processes.
            isinstance(layer, AsyncVectorEnv)
            and all(layer.call("has_wrapper_attr", statistics))
            and all(layer.call("has_wrapper_attr", "update_running_mean"))
            and any(layer.get_attr("update_running_mean"))
        ):
            return kinds[0].__name__
    return None


def _layers(env: object, seen: set[int]) -> Iterator[Any]:
    """Yields the environment and every environment that it wraps or holds."""
    if id(env) in seen or not isinstance(env, Env | VectorEnv):
        return
    seen.add(id(env))
    yield env
    for held in list(vars(env).values()):
        is_batch = isinstance(held, list | tuple) and held and isinstance(held[0], Env)
        for inner in held if is_batch else [held]:
            yield from _layers(inner, seen)
