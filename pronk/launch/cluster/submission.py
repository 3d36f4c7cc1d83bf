"""Turns the arguments of `pronk submit` into the chart's values and the files to send."""

import copy
import hashlib
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pronk.config.layers import merged, nested
from pronk.config.loading import build_config, document_layers, presets, read_document
from pronk.config.remote import REMOTE
from pronk.config.run import Config
from pronk.config.self_play import SelfPlayConfig, is_scripted
from pronk.config.yaml_text import format_yaml
from pronk.errors import InputError, suggest
from pronk.launch.cluster.actor_memory import actor_mebibytes
from pronk.launch.cluster.bundle import code_files, secrets_for
from pronk.launch.cluster.tools import Resource
from pronk.launch.pod.requirements import SOURCE
from pronk.recipes.choosing import check_without_environment
from pronk.recipes.without_env import with_dataset_as_setting
from pronk.runs.directory import RunDirectory
from pronk.runs.resolving import identify, may_be_env_id

_PLANNED_MEMORY = "pronk/planned-memory"


class Shipping(NamedTuple):
    """What goes to the cluster with a run, besides its settings."""

    code: str = ""
    values_files: Sequence[str] = ()
    chart_settings: Sequence[str] = ()


class Submission(NamedTuple):
    values: dict[str, Any]
    """These replace any others."""
    defaults: dict[str, Any]
    """Any others replace these."""
    secrets: list[Resource]


def prepare(name: str, what: str, overrides: Mapping[str, Any], code: str) -> Submission:
    """Checks all that can be checked without the environment, which only the cluster may have."""
    files = code_files(Path(code).expanduser()) if code else {}
    if code:
        sys.path.append(str(Path(code).expanduser().absolute()))  # It may define the algorithm.
    named, overrides = with_dataset_as_setting(what, overrides)
    chart_what, settings, config = _settings(str(named), nested(overrides))
    count = _actor_count(config)
    files |= _send_runs(settings) | _send_dataset(settings)
    if count is not None and not settings.get("reproducible"):
        # The chart has the count, so that it can change at any time.
        settings = merged(settings, {"actors.count": None})

    secrets = secrets_for(name, files) if files else []
    values: dict[str, Any] = {
        "what": chart_what,
        "configText": format_yaml(settings),
        "code": {
            "secrets": [secret["metadata"]["name"] for secret in secrets],
            "hasRequirements": f"{SOURCE}/requirements.txt" in files,
        },
    }
    # This restarts the actors, which might otherwise be waiting out the back-off of an old error.
    digest = hashlib.sha256(json.dumps(values).encode()).hexdigest()[:12]
    values["actors"] = {"podAnnotations": {"pronk/submission": digest}}
    defaults: dict[str, Any] = {"logFormat": "json", "actors": {}}
    if count is not None:
        is_given = "count" in (nested(overrides).get("actors") or {})
        chosen = values if is_given or settings.get("reproducible") else defaults
        chosen["actors"]["count"] = count
    if not code and (mebibytes := actor_mebibytes(config)):
        defaults["actors"]["resources"] = {"requests": {"memory": f"{mebibytes}Mi"}}
        values["actors"]["podAnnotations"][_PLANNED_MEMORY] = f"{mebibytes}Mi"
    return Submission(values, defaults, secrets)


def without_planned_memory(earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a run's chart values without a request that its last submission worked out."""
    values = copy.deepcopy(dict(earlier))
    actors = values.get("actors") or {}
    planned = (actors.get("podAnnotations") or {}).pop(_PLANNED_MEMORY, None)
    requests = (actors.get("resources") or {}).get("requests") or {}
    if planned and requests.get("memory") == planned:
        del requests["memory"]
    return values


def _settings(what: str, overrides: dict[str, Any]) -> tuple[str, dict[str, Any], Config]:
    """Returns the chart's `what` and settings, and as much of the config as is known here.

    The settings are only what the user has given, so that the plan can size the rest in the pod.
    """
    source = identify(what)
    if source.kind == "run":
        raise InputError(
            f"{what} is a run; to go on from its weights, submit its config.yaml with "
            f"init.run_dir={what}"
        )
    if source.kind == "preset or file":
        document = read_document(source.name)
        config = build_config(document_layers(document, source.name, overrides), source.name)
        # Without that key, the chart might take the file for a request for a recipe.
        settings = merged({"preset": None, **nested(document)}, overrides)
        if config.learner.ranks == 1:  # Then the chart's GPUs and pods decide.
            (settings.get("learner") or {}).pop("ranks", None)
        return "", settings, config
    if source.name == what and not (may_be_env_id(what) or what == REMOTE):
        raise InputError(f"there is no preset or file {what!r}{suggest(what, presets())}")
    config = check_without_environment(source.name, overrides)
    return f"env.id={source.name}", overrides, config


def _actor_count(config: Config) -> int | None:
    if config.is_offline and config.actors.count is None:
        return int(config.has_env)
    if config.has_clients and config.actors.count is None:
        return 1
    return config.actors.count


def _send_dataset(settings: dict[str, Any]) -> dict[str, Path]:
    """Returns the files of a local data set, and points `settings` at their copy."""
    section = settings.get("dataset") or {}
    if not (section.get("path") and (path := Path(section["path"]).expanduser()).exists()):
        return {}  # It may be a URL, or on a volume of the cluster.
    path = path.resolve()
    section["path"] = f"../dataset/{path.name}"
    files = [x for x in (path, *path.rglob("*")) if x.is_file()]
    return {f"dataset/{x.relative_to(path.parent).as_posix()}": x for x in files}


def _send_runs(settings: dict[str, Any]) -> dict[str, Path]:
    """Returns the files of the local runs that `settings` names, and points it at their copies."""
    files: dict[str, Path] = {}
    if (init := settings.get("init") or {}).get("run_dir") and "://" not in init["run_dir"]:
        checkpoint = init.get("checkpoint", "newest")
        files |= _run_files("init.run_dir", init["run_dir"], checkpoint, "init")
        init |= {"run_dir": "../init", "checkpoint": "newest"}
    if isinstance(rules := settings.get("self_play"), dict) and "opponents" in rules:
        names = rules["opponents"] = [*SelfPlayConfig(opponents=rules["opponents"]).opponents]
        for index, name in enumerate(names):
            if not (is_scripted(name) or "://" in name):
                files |= _run_files("self_play.opponents", name, "newest", f"opponent-{index}")
                names[index] = f"../opponent-{index}"
    return files


def _run_files(key: str, run_dir: str, checkpoint: str, copy: str) -> dict[str, Path]:
    """Returns the files of a run that has only that checkpoint, under the folder `copy`."""
    directory = RunDirectory(run_dir)
    try:
        name = directory.checkpoints.load(checkpoint).name
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
    folder = directory.folder
    assert folder
    patterns = "config.yaml", "incarnations/*", f"checkpoints/{name}/*"
    paths = (path for pattern in patterns for path in folder.glob(pattern))
    return {f"{copy}/{path.relative_to(folder)}": path for path in paths}
