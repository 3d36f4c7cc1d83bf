"""From what the user typed to a config whose environment exists."""

from collections.abc import Mapping
from typing import Any

from pronk.config.loading import is_config_source, load_config, parse_config, presets
from pronk.config.run import Config
from pronk.envs.lookup import atari_game, find_env
from pronk.runs.directory import RunDirectory


def resolve_config(what: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """`what` is a preset, a YAML file, a run directory or an environment id."""
    if is_config_source(what):
        config = load_config(what, overrides)
    elif (directory := RunDirectory(what)).holds_run():
        config = directory.config(overrides)
    else:
        overrides = {"env.id": what, **(overrides or {})}
        is_atari = atari_game(find_env(what, also_suggest=presets()))
        config = load_config("atari", overrides) if is_atari else parse_config("", what, overrides)
    find_env(config.env.id)
    return config
