"""Checks a submission against the run of the same name, before anything of that run is touched."""

import getpass
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pronk.config.layers import Layer, nested
from pronk.config.loading import (
    build_config,
    for_algorithm,
    named_algorithm,
    override_layer,
    parse_document,
)
from pronk.config.migrations import migrate
from pronk.config.resuming import check_resumable
from pronk.config.run import Config
from pronk.errors import InputError, RunError
from pronk.launch.cluster.state import RunState
from pronk.launch.cluster.tools import Cluster
from pronk.runs.resolving import identify, resumed_from_file

_READ_CONFIG = """
import sys
from pronk.runs.storage import open_storage
storage = open_storage(sys.argv[1])
if storage.names("checkpoints"):
    sys.stdout.buffer.write(storage.read("config.yaml"))
"""


def submitter() -> str:
    return getpass.getuser()


def check_may_replace(state: RunState, confirm: Callable[[str], bool]) -> None:
    """Asks before a run that someone else has submitted is restarted with other settings."""
    owner = state.record.get("submitter")
    if owner and owner != submitter() and not confirm(f"{owner} submitted {state.name}"):
        raise InputError(f"{owner} submitted {state.name}; choose another name, or pass --replace")


def check_can_resume(
    cluster: Cluster,
    state: RunState,
    what: str,
    overrides: Mapping[str, Any],
    confirm: Callable[[str], bool],
) -> None:
    """Raises if a live run couldn't go on with these settings. Only a pod can check the spaces."""
    try:
        saved = _live_config(cluster, state)
    except RunError as error:
        doubt = f"{state.name} is training, and its settings can't be checked ({error})"
        if confirm(doubt):
            return
        raise InputError(f"{doubt}; pass --replace to restart it all the same") from None
    if not saved:
        return
    source = identify(what)
    if source.kind == "preset or file":
        wanted = resumed_from_file(source.name, overrides, saved)
    else:
        user = [override_layer({"env.id": source.name}), override_layer(overrides)]
        kept = saved.model_dump(mode="json", exclude={"seed": True, "env": {"tasks"}})
        run = for_algorithm([Layer("run", "", nested(kept))], named_algorithm(user))
        wanted = build_config([*run, *user], source.name, is_draft=True)
    try:
        check_resumable(saved, wanted)
    except InputError as error:
        raise InputError(f"{state.name} is left running as it was, because {error}") from None


def _live_config(cluster: Cluster, state: RunState) -> Config | None:
    """Returns the config of a run that is training and has a checkpoint, if that can be read."""
    if state.summary != "running" or not (state.learner_pods and state.record):
        return None
    pod = state.learner_pods[-1]["metadata"]["name"]
    program = "python", "-c", _READ_CONFIG, state.record["runDir"]
    if text := cluster.kubectl("exec", pod, "--container=learner", "--", *program):
        with suppress(InputError):  # It may name code that only the pod has.
            document = migrate(parse_document(text.encode(), "its config.yaml"))
            return build_config([Layer("run", "", nested(document))], state.name)
    return None
