"""Settings that may change while a run trains, and how those changes outlast a resume."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from pydantic import BaseModel, JsonValue

from pronk.config.bounds import check_bounds
from pronk.config.checking import validate_config
from pronk.config.run import Config
from pronk.errors import InputError

ATTRIBUTE = "env.attributes."
"""The start of the key that sets one of the environments' attributes."""

_LIVE_KEYS = (
    *("stop.steps", "stop.seconds", "stop.return_mean"),
    *("metrics.every_seconds", "metrics.every_steps"),
    *("checkpoint.every_seconds", "checkpoint.every_steps"),
)


class Change(BaseModel):
    """A setting's value as the run was started with it, and its value now."""

    before: JsonValue
    after: JsonValue


def live_keys(config: Config) -> list[str]:
    """Returns the keys that may change, besides the attributes.

    Of the algorithm's settings, only schedules may: a captured update holds the rest as constants.
    """
    algo = config.algo
    return [*(f"algo.{x}" for x in algo.schedules() if x not in algo.fixed_on_resume), *_LIVE_KEYS]


def changed_live(config: Config, settings: Mapping[str, Any]) -> Config:
    """Returns `config` with new values by dotted key, or raises if a run can't take them."""
    allowed = live_keys(config)
    for key in settings:
        if key not in allowed and not key.startswith(ATTRIBUTE):
            raise InputError(f"{key} can't change during a run; these can: {', '.join(allowed)}")
    return _with_values(config, settings)


def value_of(config: Config, key: str) -> Any:
    """Returns a live setting as plain data. An attribute that isn't set is None."""
    section, name = _locate(config.model_dump(mode="json"), key)
    return section.get(name)


def still_in_force(changes: Mapping[str, Change], given: Config) -> dict[str, Change]:
    """Returns a checkpoint's changes, except to settings that have been `given` new values."""
    return {key: x for key, x in changes.items() if value_of(given, key) == x.before}


def redone(given: Config, changes: Mapping[str, Change]) -> Config:
    """Returns the config of a resumed run, with those of its changes that are still in force."""
    kept = {key: x.after for key, x in still_in_force(changes, given).items()}
    return _with_values(given, kept) if kept else given


def _with_values(config: Config, values: Mapping[str, Any]) -> Config:
    data = config.model_dump(mode="json")
    for key, value in values.items():
        section, name = _locate(data, key)
        section[name] = value
    check_bounds(data, "the new settings")
    return validate_config(data)


def _locate(data: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    *path, name = key.split(".", 2)
    return reduce(dict.__getitem__, path, data), name
