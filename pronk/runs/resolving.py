"""The one way from WHAT to a config, for `pronk train`, `pronk config` and the learner.

WHAT is a preset, a YAML file, a run directory or an environment's id.
"""

import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pronk.config.inspector import EnvInspector
from pronk.config.loading import is_config_source, load_config, merged, presets
from pronk.config.recipes import recipe_config
from pronk.config.run import Config
from pronk.config.saved import carried_over
from pronk.errors import InputError, suggest
from pronk.runs.directory import RunDirectory

_PRESET, _ENV = "preset=", "env.id="


class Source(NamedTuple):
    """Where a config comes from."""

    kind: Literal["preset or file", "run", "environment"]
    name: str
    recipe: str = ""
    """For an environment, the recipe that was chosen and why."""


def resolve_config(
    what: str | os.PathLike[str],
    overrides: Mapping[str, Any],
    inspector: EnvInspector | None,
    run_dir: str | None = None,
) -> tuple[Config, Source]:
    """Returns the config that `what` names, with `overrides` applied, and its source.

    Without an `inspector`, as on a learner with no simulator, an environment id is refused.
    """
    source = identify(what, inspector, run_dir)
    resumed = saved_config(run_dir) if inspector and run_dir else None
    if source.kind == "run":
        config = RunDirectory(source.name).config(overrides)
    elif source.kind == "preset or file":
        config = load_config(source.name, overrides)
    elif inspector:
        initial = _initial_config(overrides, resumed)
        config, recipe = recipe_config(source.name, overrides, inspector, resumed, initial)
        source = source._replace(recipe=recipe)
    else:
        raise InputError(
            f"there is no preset, file or run {source.name!r}{suggest(source.name, presets())} "
            f"(for an environment's id, give the file that `pronk config {source.name}` prints)"
        )
    if inspector and source.kind != "environment":
        inspector.find(config.env, [])
    return carried_over(resumed, config) if resumed else config, source


def _initial_config(overrides: Mapping[str, Any], resumed: Config | None) -> Config | None:
    """Returns the config that goes with a run's first weights, if they come from another run."""
    match merged({}, overrides):
        case {"init": {"run_dir": str(run_dir)}}:
            return resumed or saved_config(run_dir)
    return None


def saved_config(run_dir: str) -> Config | None:
    """Returns the config of the run that would be resumed there, if any."""
    with suppress(InputError):  # The learner reports a run that can't be read.
        if (directory := RunDirectory(run_dir)).holds_run() and directory.checkpoints.names():
            return directory.config()
    return None


def identify(
    what: str | os.PathLike[str], inspector: EnvInspector | None, run_dir: str | None
) -> Source:
    """Decides what kind of source `what` is.

    A name with two meanings is refused, unless `run_dir` is the folder of that name.
    """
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
        if may_be_env_id(name) and inspector and inspector.exists(name):
            raise _ambiguous(name, is_run, "an environment", _ENV)
    return Source("run" if is_run and name not in presets() else "preset or file", name)


def as_path(location: str) -> str:
    """Prefixes ./ to a location that could be mistaken for a preset or an environment."""
    return f"./{location}" if location in presets() or may_be_env_id(location) else location


def may_be_env_id(name: str) -> bool:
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
