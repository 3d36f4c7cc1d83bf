"""Loads the networks of self-play's opponents when the learner starts."""

from collections.abc import Mapping

import safetensors.numpy
from torch import Tensor

from pronk.config.run import Config
from pronk.config.self_play import is_scripted
from pronk.errors import InputError
from pronk.models.weights import assign_saved, snapshot
from pronk.runs.checkpoint import Checkpoint
from pronk.runs.directory import RunDirectory


def opponent_weights(config: Config, resumed: Checkpoint | None) -> dict[str, bytes]:
    """Returns the saved opponents, and the newest weights of any other run that is named as one.

    A resumed run keeps the weights that it began with, so that its ratings keep their meaning.
    """
    weights = dict(resumed.opponents) if resumed else {}
    for name in config.self_play.opponents:
        if not (is_scripted(name) or name in weights):
            try:
                other = RunDirectory(name).checkpoints.load()
            except InputError as error:
                raise InputError(
                    f"self_play.opponents: {error}; an opponent is `random`, a module:function or "
                    "a run directory"
                ) from None
            if _played_as(other.config) != _played_as(config):
                raise InputError(
                    f"self_play.opponents: {name} should have this run's `model`, `env.policies`, "
                    "and observation and action connectors"
                )
            weights[name] = safetensors.numpy.save(dict(other.network))
    return weights


def check_opponents(weights: Mapping[str, bytes], network: Mapping[str, Tensor]) -> None:
    """Raises InputError unless every opponent's tensors fit the run's network."""
    for name, blob in weights.items():
        assign_saved(snapshot(network), safetensors.numpy.load(blob), f"{name}, an opponent,")


def _played_as(config: Config) -> tuple[object, ...]:
    connectors = config.connectors
    return config.model, config.env.policies, connectors.observations, connectors.actions
