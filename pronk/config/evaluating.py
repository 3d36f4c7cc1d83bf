"""Applies overrides to a saved policy's config, for evaluating or exporting it."""

import json
from collections.abc import Mapping
from typing import Any

from pronk.config.bounds import check_bounds
from pronk.config.checking import config_fields, validate_config
from pronk.config.loading import merged
from pronk.config.run import Config
from pronk.config.saved import as_saved
from pronk.errors import InputError

_FREE = "env.", "evaluation.max_episode_steps", "actors.envs_per_actor"
_OPTIONS = {"seed": "seed", "evaluation.episodes": "episodes"}
_OPTIONS["evaluation.deterministic"] = "deterministic"


def config_for_playing(saved: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """Returns a checkpoint's config with `overrides`, which may not change the policy itself.

    They may name the user's own classes anew, since those may have moved to another module.
    """
    check_bounds([saved, overrides], "the config")
    old = as_saved(saved)
    changes = merged({}, overrides)
    env = changes.get("env")
    if isinstance(env, dict) and "id" in env:  # It takes the place of any tasks.
        env.setdefault("tasks", [])
    config = validate_config(merged(old, changes))
    for key, _ in config_fields(type(config.algo)):
        before, after = _at(old, key), _at(changes, key)
        is_users_class = ":" in str(before.get("name") if isinstance(before, dict) else before)
        if after in (..., before) or key.startswith(_FREE) or is_users_class:
            continue
        advice = f"use the option `{_OPTIONS[key]}`" if key in _OPTIONS else "only `env` may change"
        raise InputError(
            f"{key} is {json.dumps(before, default=str)} in this run, and can't be changed for a "
            f"trained policy; {advice}"
        )
    return config


def _at(data: Any, key: str) -> Any:
    for name in key.split("."):
        data = data.get(name, ...) if isinstance(data, Mapping) else ...
    return data
