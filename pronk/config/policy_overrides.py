"""Applies overrides to a saved policy's config, for evaluating or exporting it."""

import json
from collections.abc import Mapping
from typing import Any

from pronk.config.bounds import check_bounds
from pronk.config.callables import is_importable
from pronk.config.checking import config_fields, validate_config
from pronk.config.layers import merged
from pronk.config.run import Config
from pronk.errors import InputError

_FREE = "env.", "evaluation.max_episode_steps", "actors.envs_per_actor"
_OPTIONS = {"seed": "seed", "evaluation.episodes": "episodes"}
_OPTIONS["evaluation.deterministic"] = "deterministic"


def config_for_playing(saved: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """Returns a checkpoint's config with `overrides`, which may not change the policy itself.

    They may name the user's own classes anew, since those may have moved to another module.
    """
    check_bounds([saved, overrides], "the config")
    changes = merged({}, overrides)
    given = None
    if isinstance(evaluation := changes.get("evaluation"), dict):
        given = evaluation.pop("env", None)
    old = _as_evaluated(saved, given, replace="evaluation.env" in overrides)
    if isinstance(env := changes.get("env"), dict):
        env["tasks"] = _tasks_to_play(old["env"], env, replace="env.tasks" in overrides)
        old = {**old, "env": {**old["env"], "tasks": {}}}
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


def _as_evaluated(saved: Mapping[str, Any], changes: Any, *, replace: bool) -> dict[str, Any]:
    """Applies `evaluation.env` and its `changes`, so that overrides of `env` come after them."""
    config = merged(saved, {})
    of_run = config.get("evaluation", {}).pop("env", {})
    if not replace:
        config = merged(config, {"env": of_run})
    return merged(config, {"env": changes})


def _tasks_to_play(saved: Mapping[str, Any], changes: Mapping[str, Any], *, replace: bool) -> Any:
    """Returns `env.tasks` after `changes` to the `env` section."""
    tasks: dict[str, Any] = saved.get("tasks") or {}
    if "id" in changes and "tasks" not in changes and not _is_named_again(saved, changes["id"]):
        return {}
    if isinstance(kwargs := changes.get("kwargs"), Mapping):  # They apply to every task.
        tasks = {
            name: {**task, "kwargs": {k: x for k, x in task["kwargs"].items() if k not in kwargs}}
            for name, task in tasks.items()
        }
    given = changes.get("tasks", {})
    if isinstance(given, list | tuple):  # An item may be the name of one of the run's tasks.
        return [{**tasks[x], "name": x} if isinstance(x, str) and x in tasks else x for x in given]
    if replace or not isinstance(given, Mapping):
        return given
    return merged({"tasks": tasks}, {"tasks": given})["tasks"]


def _is_named_again(saved: Mapping[str, Any], env_id: Any) -> bool:
    """Whether `env_id` is the environment that the run's tasks share, maybe in another module."""
    is_shared = any(task["id"] is None for task in (saved.get("tasks") or {}).values())
    is_same = str(env_id).rpartition(":")[2] == saved["id"].rpartition(":")[2]
    return is_shared and (is_same or not is_importable(saved["id"]))


def _at(data: Any, key: str) -> Any:
    for name in key.split("."):
        data = data.get(name, ...) if isinstance(data, Mapping) else ...
    return data
