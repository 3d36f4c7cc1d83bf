"""Brings the config of a stored run up to today's format, with the meaning that it had."""

from collections.abc import Mapping
from typing import Any

from pronk.config.algorithms import BUILT_IN, algorithm_name
from pronk.config.bounds import check_bounds
from pronk.config.model import MAX_LOG_STD
from pronk.config.run import MIN_LOG_SECONDS
from pronk.config.section import LARGEST_FLOAT32, MAX_SECONDS, SMALLEST_FLOAT32

FIRST_FORMAT = 1

Ranges = Mapping[str, tuple[float, float]]

_FLOAT32 = SMALLEST_FLOAT32, LARGEST_FLOAT32
_RANGES: Ranges = {
    "env.step_timeout_seconds": (0, MAX_SECONDS),
    "env.reset_timeout_seconds": (0, MAX_SECONDS),
    "actors.patience_seconds": (0, MAX_SECONDS),
    "evaluation.timeout_seconds": (0, MAX_SECONDS),
    "metrics.every_seconds": (MIN_LOG_SECONDS, MAX_SECONDS),
    "metrics.return_window": (1, 10**7),
    "checkpoint.keep": (1, 2**63 - 1),
    "model.observation_clip": _FLOAT32,
    "model.initial_log_std": (-MAX_LOG_STD, MAX_LOG_STD),
    **dict.fromkeys(["algo.adam.eps", "algo.rmsprop.eps", "algo.muon.lr_scale"], _FLOAT32),
    "algo.value_lr_scale": _FLOAT32,
}
_BUILT_IN_RANGES: Ranges = {  # A user's algorithm may give these names other meanings.
    "algo.epsilon": (0, 1),
    "algo.importance_exponent": (0, 1),
    "algo.priority_exponent": (0, 10),
    **dict.fromkeys(["algo.clip_rho", "algo.clip_pg_rho", "algo.clip_c"], _FLOAT32),
    **dict.fromkeys(["algo.ratio_clip", "algo.value_clip", "algo.target_ratio_limit"], _FLOAT32),
    **dict.fromkeys(["algo.value_weight", "algo.bounds_weight", "algo.kl_weight"], _FLOAT32),
    "algo.epsilon_spread": _FLOAT32,
}


def migrate(document: Mapping[str, Any], format_version: int = FIRST_FORMAT) -> dict[str, Any]:
    """Returns a stored config in today's format.

    Each step leaves a config of a later format as it is. So config.yaml, which doesn't state its
    format, can take them all.
    """
    check_bounds(document, "the config")
    result = dict(document)
    if format_version < 2:
        result = _from_format_1(result)
    if format_version < 3:
        result = _from_format_2(result)
    return result


def _from_format_2(document: dict[str, Any]) -> dict[str, Any]:
    """Keeps the policies and the network that the weights were trained with."""
    env, model, algo = (document.get(key) for key in ("env", "model", "algo"))
    if not isinstance(env, Mapping) or "policy_per_role" in env:
        return document
    document["env"] = {**env, "policy_per_role": False}
    if isinstance(model, Mapping):
        document["model"] = {"ordered_sequences": False, "critic_parts": [], **model}
    is_built_in = algorithm_name(algo) in BUILT_IN
    if is_built_in and isinstance(algo, Mapping) and algo.get("save_replay") is False:
        document["algo"] = {**algo, "save_replay": None}  # False was the default.
    return document


def _from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Clamps settings to their new ranges, and turns off what the weights were trained without."""
    is_built_in = algorithm_name(document.get("algo")) in BUILT_IN
    ranges = {**_RANGES, **_BUILT_IN_RANGES} if is_built_in else _RANGES
    for key, (low, high) in ranges.items():
        document = _clamped(document, key.split("."), low, high)
    for section, key in (("model", "detect_layouts"), ("env", "use_action_masks")):
        if isinstance(document.get(section), Mapping):
            document[section] = {key: False, **document[section]}
    return document


def _clamped(value: Any, path: list[str], low: float, high: float) -> Any:
    if path:
        if not (isinstance(value, Mapping) and path[0] in value):
            return value
        return {**value, path[0]: _clamped(value[path[0]], path[1:], low, high)}
    if isinstance(value, list):  # A schedule's points.
        return [
            [x[0], _clamped(x[1], [], low, high)] if isinstance(x, list) and len(x) == 2 else x
            for x in value
        ]
    # Zero, and a value of the wrong sign or type, are left for the config's own checks.
    if type(value) in (int, float) and (value > 0 or (value < 0 and low < 0)):
        return min(max(value, low), high)
    return value
