"""Fits a recipe to the settings that the user has given."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pronk.config.loading import load_config, merged
from pronk.config.run import Config

_FEW_ACTORS = 2


def has_few_actors(given: Config) -> bool:
    """Whether the actors are few and local.

    PPO waits for the slowest of many, and many would only wait for a learner that replays on a CPU.
    """
    return given.actors.count is None or 0 < given.actors.count <= _FEW_ACTORS


def allows_replay(given: Config) -> bool:
    """Replay takes no recurrent core, and a user's connector may change the kind of action."""
    changes_actions = any(":" in connector.name for connector in given.connectors.actions)
    return given.model.core.name == "none" and not (changes_actions or given.env.tasks)


def load_sized(recipe: str, settings: dict[str, Any], overrides: Mapping[str, Any]) -> Config:
    """Loads the recipe, with batches and a start of replay that fit the sizes which were given."""
    usual = load_config(recipe, {"env.id": "any"})
    asked = merged(merged(usual.model_dump(mode="json"), settings), overrides)
    with suppress(TypeError, ValueError, ZeroDivisionError):  # `load_config` names a bad value.
        algo, tasks = asked["algo"], len(asked["env"]["tasks"] or ())
        envs = settings["actors.envs_per_actor"] = max(asked["actors"]["envs_per_actor"], tasks)
        unroll, unit = algo["unroll_steps"], envs
        if usual.algo.is_synchronous:
            unit = math.lcm(envs, usual.algo.minibatch_envs)
            settings["algo.minibatch_steps"] = usual.algo.minibatch_envs * unroll
        elif steps := asked["stop"]["steps"]:
            settings["algo.replay_start_steps"] = min(algo["replay_start_steps"], steps // 4 + 1)
        if usual.algo.name == "r2d2":
            settings["algo.minibatch_steps"] = usual.algo.minibatch_envs * unroll
        settings["algo.batch_steps"] = unroll * unit * math.ceil(usual.algo.batch_envs / unit)
    return load_config(recipe, settings | {**overrides})
