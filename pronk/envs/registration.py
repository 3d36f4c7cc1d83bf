"""Reads what an environment's registration says about it."""

from typing import cast

import numpy as np
from gymnasium.envs.registration import EnvSpec

from pronk.config.env import EnvConfig
from pronk.envs.lookup import atari_game, find_env
from pronk.recipes.facts import Registration


def registration_of(config: EnvConfig, also_suggest: list[str]) -> Registration:
    found = find_env(config.id, also_suggest)
    is_atari = bool(atari_game(found, config.kwargs))
    if not isinstance(found, EnvSpec):
        return Registration(is_atari=is_atari)
    has_threshold = found.reward_threshold is not None and _is_as_registered(config, found)
    threshold = float(cast(float, found.reward_threshold)) if has_threshold else None
    limit = config.kwargs.get("max_episode_steps") or found.max_episode_steps
    is_limited = isinstance(limit, int | float | np.number) and 0 < limit < np.inf
    time_limit = int(cast(int, limit)) if is_limited else None
    return Registration(is_atari=is_atari, reward_threshold=threshold, time_limit=time_limit)


def _is_as_registered(config: EnvConfig, spec: EnvSpec) -> bool:
    """Whether its returns still mean what they meant to whoever set its `reward_threshold`."""
    registered = {**spec.kwargs, "max_episode_steps": spec.max_episode_steps}
    changed = {key for key, x in config.kwargs.items() if repr(x) != repr(registered.get(key))}
    return not (changed - {"render_mode"} or config.wrappers or config.attribute_names)
