"""Reads saved configs as the release that saved them meant them."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pronk.config.algo import OffPolicyConfig
from pronk.config.algorithms import BUILT_IN, algorithm_name
from pronk.config.model import MAX_LOG_STD
from pronk.config.run import MIN_LOG_SECONDS, Config
from pronk.config.section import LARGEST_FLOAT32, MAX_SECONDS, SMALLEST_FLOAT32, Section

Ranges = Mapping[str, tuple[float, float]]
Settings = TypeVar("Settings", bound=Section)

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


_OFF_IN_FORMAT_1 = {"model": "detect_layouts", "env": "use_action_masks"}
"""Settings that change a run's network or spaces, and that format 1 did not have."""
_FORMAT_1_KEYS = {"gtrxl", "observation_clip", "resnet_channels", "value_layers"}


def as_saved(data: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy that is valid today and keeps its meaning.

    Settings are clamped to ranges that came later, and later features that would not fit the run's
    weights are off.
    """
    is_built_in = algorithm_name(data.get("algo")) in BUILT_IN
    result = dict(data)
    for key, (low, high) in {**_RANGES, **(_BUILT_IN_RANGES if is_built_in else {})}.items():
        result = _clamped(result, key.split("."), low, high)
    model = result.get("model")
    # A saved config has every key of its release.
    if isinstance(model, Mapping) and {*model} >= _FORMAT_1_KEYS and "detect_layouts" not in model:
        for section, key in _OFF_IN_FORMAT_1.items():
            if isinstance(result.get(section), Mapping):
                result[section] = {key: False, **result[section]}
    return result


def carried_over(saved: Config, wanted: Config) -> Config:
    """Lets the command that began a run in format 1 resume it, although defaults have changed."""
    changes: dict[str, object] = {
        f"{section}.{key}": False
        for section, key in _OFF_IN_FORMAT_1.items()
        if not getattr(getattr(saved, section), key)
    }
    if len(changes) == len(_OFF_IN_FORMAT_1):
        if saved.model.frame_limit is None:
            changes["model.frame_limit"] = None
        may_average = isinstance(wanted.algo, OffPolicyConfig)
        if may_average and getattr(saved.algo, "average_updates", None) == 1:
            changes["algo.average_updates"] = 1
        if wanted.env.atari.sticky_actions is None:
            changes["env.atari.sticky_actions"] = saved.env.atari.sticky_actions
    for key, value in changes.items():
        wanted = _replaced(wanted, key.split("."), value)
    return wanted


def _replaced(section: Settings, path: list[str], value: object) -> Settings:
    name, *rest = path
    value = _replaced(getattr(section, name), rest, value) if rest else value
    return section.model_copy(update={name: value})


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
