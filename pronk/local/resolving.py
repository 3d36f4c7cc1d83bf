"""From what the user typed to a config whose environment exists."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box

from pronk.config.env import EnvConfig
from pronk.config.loading import is_config_source, load_config, parse_config, presets
from pronk.config.run import Config
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.making import make_envs
from pronk.runs.directory import RunDirectory
from pronk.spaces import Spaces


def resolve_config(what: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """`what` is a preset, a YAML file, a run directory or an environment id."""
    if is_config_source(what):
        config = load_config(what, overrides)
    elif (directory := RunDirectory(what)).holds_run():
        config = directory.config(overrides)
    else:
        config = _config_for_env(what, overrides or {})
    find_env(config.env.id)
    return config


def probe_spaces(config: EnvConfig) -> Spaces:
    """Makes one environment, and closes it again."""
    with closing(make_envs(config, 1)) as envs:
        return envs.spaces.parts()


def _config_for_env(env_id: str, overrides: Mapping[str, Any]) -> Config:
    """The preset for its kind of spaces, with the goal that it is registered with, if any."""
    found = find_env(env_id, also_suggest=presets())
    own: dict[str, Any] = {"env.id": env_id}
    if atari_game(found):
        return load_config("atari", {**own, **overrides})
    if isinstance(found, EnvSpec):
        own["stop.return_mean"] = found.reward_threshold
    section = {key: x for key, x in overrides.items() if key.partition(".")[0] == "env"}
    spaces = probe_spaces(parse_config("", env_id, {**own, **section}).env)
    is_continuous = any(isinstance(leaf, Box) for leaf in spaces.actions.values())
    preset = "pixels" if spaces.has_images else "continuous" if is_continuous else "discrete"
    return load_config(preset, {**own, **overrides})
