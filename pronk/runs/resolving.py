"""The one way from WHAT to a config, for `pronk train`, `pronk config` and the learner.

WHAT is a preset, a YAML file, a run directory, an environment's id or a data set.
"""

import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pronk.config.checksum import checksum_of
from pronk.config.dataset import NO_ENV
from pronk.config.layers import Layer, nested
from pronk.config.loading import (
    build_config,
    document_layers,
    for_algorithm,
    is_config_source,
    named_algorithm,
    override_layer,
    parse_document,
    presets,
    read_document,
)
from pronk.config.resuming import kept_settings
from pronk.config.run import Config
from pronk.config.yaml_text import format_yaml
from pronk.errors import InputError, suggest
from pronk.recipes.choosing import Choice, as_resumed, check_without_environment, choose
from pronk.recipes.facts import Facts
from pronk.recipes.observing import EnvInspector, has_copies
from pronk.recipes.plan import Planner, Resources
from pronk.recipes.recipe import Recipe, origins_of
from pronk.recipes.without_env import DatasetInspector, with_dataset_as_setting
from pronk.runs.directory import RunDirectory

_PRESET, _ENV = "preset=", "env.id="


class Source(NamedTuple):
    """Where a config comes from."""

    kind: Literal["preset or file", "run", "environment"]
    name: str


class Resolved(NamedTuple):
    """A complete config, with the record of how it came about."""

    config: Config
    recipe: Recipe
    source: Source

    def for_learner(self) -> str:
        """Returns the text from which `resolve_for_learner` reads both back."""
        recipe = self.recipe.model_dump(mode="json")
        return format_yaml({**self.config.model_dump(mode="json"), "recipe": recipe})


def resolve_config(
    what: str | os.PathLike[str],
    overrides: Mapping[str, Any],
    inspector: EnvInspector,
    resources: Resources,
    run_dir: str | None = None,
) -> Resolved:
    """Returns the config that `what` names, with `overrides` applied and its sizes planned."""
    what, overrides = with_dataset_as_setting(what, overrides)
    source = identify(what, inspector, run_dir)
    resumed = saved_config(run_dir) if run_dir else None
    if source == Source("environment", NO_ENV):
        inspector = DatasetInspector(check_without_environment(NO_ENV, overrides).dataset.path)
    if source.kind == "run":
        run_dir = source.name
        choice = Choice(_run_layers(source.name, overrides))
    elif source.kind == "preset or file":
        choice = Choice(_file_layers(read_document(source.name), source.name, overrides, resumed))
    elif resumed:
        choice = as_resumed(source.name, overrides, inspector, resumed)
    else:
        choice = choose(source.name, overrides, inspector, resources, _initial_config(overrides))

    if source.kind != "environment":
        draft = build_config(choice.layers, source.name, is_draft=True)
        inspector = inspector if draft.has_env else DatasetInspector(draft.dataset.path)
        inspector.find(draft.env, [])
    planner = Planner(choice.layers, source.name, inspector.spaces)
    if resumed:
        planner.keep_sizes(resumed)
    planner.fit_resources(resources)
    is_resumed = resumed or source.kind == "run"
    saved = resumed or (saved_config(source.name) if is_resumed else None)
    layers = [*planner.layers, *_checksum_layers(planner.draft, saved)]
    facts = RunDirectory(run_dir).recipe().facts if run_dir and is_resumed else choice.facts
    if facts or not is_resumed:
        layers += _sharing_layers(planner.draft, facts, inspector)
    return _resolved(choice._replace(layers=layers), source, run_dir if is_resumed else None)


def _sharing_layers(draft: Config, facts: Facts | None, inspector: EnvInspector) -> list[Layer]:
    """Keeps copies that are not thread-safe off threads, and refuses copies that share state."""
    agents = facts.agents if facts else len(inspector.spaces(draft.env).agents)
    if not has_copies(draft, agents):
        return []
    shared = facts.shared if facts else inspector.shared(draft.env)
    if shared == "state":
        raise InputError(
            f"copies of {draft.env.id} in one process interfere, as if they shared a simulator in "
            "a module's or a class's variable; give each its own, or set "
            f"actors.envs_per_actor={agents or 1}, with one task and no evaluation during training"
        )
    if shared == "threads" and draft.env.concurrent is None:
        why = "copies of the environment interfere when they step at once"
        return [Layer("rule", why, nested({"env.concurrent": False}))]
    return []


def _checksum_layers(draft: Config, saved: Config | None) -> list[Layer]:
    """A run of a release that saved no checksum gets none, so that it keeps its scores."""
    is_unknown = saved and saved.env.id == draft.env.id and not saved.env.checksum
    if is_unknown or not draft.has_env or not (checksum := checksum_of(draft.env)):
        return []
    return [Layer("rule", "the environment is a script's own", nested({"env.checksum": checksum}))]


def resolve_for_learner(what: str, overrides: Mapping[str, Any], run_dir: str) -> Resolved:
    """Like `resolve_config` for a learner, which has no simulator. "-" is standard input."""
    source = Source("preset or file", "standard input") if what == "-" else identify(what)
    if source.kind == "environment":
        raise InputError(
            f"there is no preset, file or run {source.name!r}{suggest(source.name, presets())} "
            f"(for an environment's id, give the file that `pronk config {source.name}` prints)"
        )
    if source.kind == "run":
        return _resolved(Choice(_run_layers(source.name, overrides)), source, source.name)

    if what == "-":
        document = parse_document(sys.stdin.buffer.read(), source.name)
    else:
        document = read_document(source.name)
    if isinstance(document.get("recipe"), dict):  # A launcher has resolved it already.
        recipe = Recipe.model_validate(document.pop("recipe"))
        config = build_config(document_layers(document, source.name, overrides), source.name)
        return Resolved(config, recipe, source)
    resumed = saved_config(run_dir)
    layers = _file_layers(document, source.name, overrides, resumed)
    return _resolved(Choice(layers), source, run_dir if resumed else None)


def resumed_from_file(name: str, overrides: Mapping[str, Any], saved: Config) -> Config:
    """Returns the config, as yet unsized, with which a preset or a file would resume a run."""
    layers = _file_layers(read_document(name), name, overrides, saved)
    return build_config(layers, name, is_draft=True)


def _resolved(choice: Choice, source: Source, resumed_dir: str | None) -> Resolved:
    """A resumed run keeps the facts and the reason that it began with."""
    config = build_config(choice.layers, source.name)
    earlier = RunDirectory(resumed_dir).recipe() if resumed_dir else Recipe()
    recipe = Recipe(
        reason=earlier.reason or choice.reason,
        facts=earlier.facts or choice.facts,
        origins=origins_of(config, choice.layers, earlier),
    )
    return Resolved(config, recipe, source)


def _run_layers(run_dir: str, overrides: Mapping[str, Any]) -> list[Layer]:
    saved = Layer("run", "", nested(RunDirectory(run_dir).config_document()))
    user = override_layer(overrides)
    return [*for_algorithm([saved], named_algorithm([user])), user]


def _file_layers(
    document: Mapping[str, Any], name: str, overrides: Mapping[str, Any], resumed: Config | None
) -> list[Layer]:
    layers = document_layers(document, name, overrides)
    # With another algorithm, the run can't be resumed, and `check_resumable` will say so.
    if resumed and build_config(layers, name, is_draft=True).algo.name == resumed.algo.name:
        layers.append(kept_settings(resumed, layers))
    return layers


def _initial_config(overrides: Mapping[str, Any]) -> Config | None:
    """Returns the config that goes with a run's first weights, if they come from another run."""
    match nested(overrides):
        case {"init": {"run_dir": str(run_dir)}}:
            return saved_config(run_dir)
    return None


def saved_config(run_dir: str) -> Config | None:
    """Returns the config of the run that would be resumed there, if any."""
    with suppress(InputError):  # The learner reports a run that can't be read.
        if (directory := RunDirectory(run_dir)).holds_run() and directory.checkpoints.names():
            return directory.config()
    return None


def identify(
    what: str | os.PathLike[str], inspector: EnvInspector | None = None, run_dir: str | None = None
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
