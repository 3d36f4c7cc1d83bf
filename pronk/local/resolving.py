"""From what the user typed to a config whose environment exists."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gymnasium.spaces import Box

from pronk.config.loading import is_config_source, load_config, parse_config, presets
from pronk.config.run import Config
from pronk.errors import InputError, suggest
from pronk.local.probe import Probe, probing
from pronk.runs.directory import RunDirectory

_PRESET, _ENV = "preset=", "env.id="


class Source(NamedTuple):
    """Where a config comes from."""

    kind: Literal["preset or file", "run", "environment"]
    name: str


def resolve_config(what: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """`what` is a preset, a YAML file, a run directory or an environment id."""
    with probing() as probe:
        return config_from(identify(what, probe), overrides or {}, probe)


def identify(what: str | os.PathLike[str], probe: Probe, run_dir: str | None = None) -> Source:
    """Refuses a name that has two meanings, unless `run_dir` is the folder of that name."""
    name = os.fspath(what)
    if not isinstance(what, str) and Path(name).exists():
        name = as_path(name)  # A Path object drops the ./ that it was written with.
    is_run = RunDirectory(name).holds_run()
    if not (is_run or Path(name).is_file()):
        if name.startswith(_ENV):
            return Source("environment", name.removeprefix(_ENV))
        if name.startswith(_PRESET) and (name := name.removeprefix(_PRESET)) not in presets():
            raise InputError(f"unknown preset {name!r}{suggest(name, presets())}")
        return Source("preset or file" if is_config_source(name) else "environment", name)

    is_named_twice = is_run and run_dir and Path(run_dir).resolve() == Path(name).resolve()
    if not is_named_twice:
        if name in presets():
            raise _ambiguous(name, is_run, "a preset", _PRESET)
        if _may_be_env_id(name) and probe.exists(name):
            raise _ambiguous(name, is_run, "an environment", _ENV)
    return Source("run" if is_run and name not in presets() else "preset or file", name)


def config_from(source: Source, overrides: Mapping[str, Any], probe: Probe) -> Config:
    if source.kind == "environment":
        config = _config_for_env(source.name, overrides, probe)
    elif source.kind == "run":
        config = RunDirectory(source.name).config(overrides)
    else:
        config = load_config(source.name, overrides)
    probe.find(config.env, [])
    return config


def as_path(location: str) -> str:
    """With ./ in front, if it could otherwise be taken for a preset or an environment."""
    return f"./{location}" if location in presets() or _may_be_env_id(location) else location


def _may_be_env_id(name: str) -> bool:
    """An id with no module is Gymnasium's, ALE's or Pronk's, and those all start with a capital."""
    if name.startswith((".", "/", "~")) or "://" in name:
        return False
    return ":" in name or Path(name).name[:1].isupper()


def _ambiguous(name: str, is_run: bool, other: str, prefix: str) -> InputError:
    here = "a run's folder" if is_run else "a file"
    return InputError(
        f"{name!r} is both {other} and {here}; write {shlex.quote(f'./{name}')} for the "
        f"{here.split()[-1]}, or {shlex.quote(prefix + name)} for the {other.split()[-1]}"
    )


def _config_for_env(env_id: str, overrides: Mapping[str, Any], probe: Probe) -> Config:
    """The preset for its kind of spaces, with the goal that it is registered with, if any."""
    own: dict[str, Any] = {"env.id": env_id}
    section = {key: x for key, x in overrides.items() if key.partition(".")[0] == "env"}
    env = parse_config("", env_id, {**own, **section}).env
    registration = probe.find(env.model_copy(update={"id": env_id}), [*presets()])
    if registration.is_atari:
        return load_config("atari", {**own, **overrides})
    own["stop.return_mean"] = registration.reward_threshold
    spaces = probe.spaces(env).parts()
    is_continuous = any(isinstance(leaf, Box) for leaf in spaces.actions.values())
    preset = "pixels" if spaces.has_images else "continuous" if is_continuous else "discrete"
    return load_config(preset, {**own, **overrides})
