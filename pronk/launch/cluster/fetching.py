"""Copies a run's directory from a cluster to this machine."""

import inspect
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import get_args
from zipfile import BadZipFile, ZipFile

from pronk.errors import InputError, RunError
from pronk.launch.cluster.problems import Teller, event_problems, pod_problems
from pronk.launch.cluster.state import RunState, find_run
from pronk.launch.cluster.tools import Cluster, Resource
from pronk.launch.output import echo_to_stderr
from pronk.launch.pod import archiver
from pronk.runs.checkpoint import MANIFEST
from pronk.runs.checkpoints import Checkpoints
from pronk.runs.directory import LogName, RunDirectory
from pronk.runs.disk import file_errors
from pronk.runs.storage import open_storage

_SECONDS_TO_START = 300
_POLL_SECONDS = 0.3
_CLAIMS = "incarnations"


def fetch(cluster: Cluster, name: str, folder: Path) -> None:
    """Makes `folder` a copy of the run as it is now, or brings an earlier copy up to date."""
    state = find_run(cluster, name)
    if not (record := state.record):
        raise InputError(f"{name} has no record of its run directory; use deploy/download-run")
    if any(claim["status"].get("phase") == "Pending" for claim in state.claims):
        raise RunError(f"{name} has written nothing yet, since its volume claim is pending")
    with updating_copy(folder) as draft:
        if "reader" not in record:
            copy_from_url(record["runDir"], draft)
            return
        with _reading(cluster, _reader_of(state)) as pod, TemporaryFile() as file:
            # Sent as text, it works whichever release the run's image has.
            program = "python", "-c", inspect.getsource(archiver), record["runDir"]
            cluster.kubectl("exec", pod, "--", *program, out=file)
            try:
                ZipFile(file).extractall(draft)
            except BadZipFile:
                raise RunError(f"the copy of {name} was cut short; fetch it again") from None


def _reader_of(state: RunState) -> Resource:
    """A kustomization changes the weight store's image, but not its copy in the record."""
    reader: Resource = json.loads(state.record["reader"])
    (container,) = reader["spec"]["containers"]
    container["image"] = state.record.get("image", container["image"])
    for weights in state.of_kind("Deployment", "weights"):
        container["image"] = weights["spec"]["template"]["spec"]["containers"][0]["image"]
    return reader


@contextmanager
def _reading(cluster: Cluster, reader: Resource) -> Iterator[str]:
    """Runs a pod that has the run's volume, and yields its name."""
    name = cluster.kubectl("create", "--filename=-", "--output=name", given=reader).strip()
    try:
        _wait_until_running(cluster, name)
        yield name
    finally:
        cluster.kubectl("delete", name, "--wait=false", "--ignore-not-found")


def _wait_until_running(cluster: Cluster, name: str) -> None:
    teller = Teller(echo_to_stderr)
    deadline = time.monotonic() + _SECONDS_TO_START
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        pod = json.loads(cluster.kubectl("get", name, "--output=json"))
        if pod["status"]["phase"] == "Running":
            return
        problems = [*pod_problems(pod), *event_problems([pod], cluster.warnings())]
        for text, error, _ in problems:
            if error:
                raise error(text)
        teller.tell(problems)
    raise RunError(f"the pod that reads the volume did not start in {_SECONDS_TO_START} seconds")


@contextmanager
def updating_copy(folder: Path) -> Iterator[Path]:
    """Yields an empty folder to fill with the run, whose files then replace those in `folder`.

    Other files in `folder` stay. It raises if that holds another run, or has been trained further.
    """
    with file_errors(f"write in {folder}"):
        if folder.exists() and any(folder.iterdir()) and not RunDirectory(folder).holds_run():
            raise InputError(f"{folder} has files, and is not a run's; name another folder")
        (parent := folder.resolve().parent).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".pronk-", dir=parent) as temporary:
            draft, old = Path(temporary, "new"), Path(temporary, "old")
            draft.mkdir()
            yield draft
            _check_continues(draft, folder)
            old.mkdir()
            folder.mkdir(exist_ok=True)
            for name in sorted({"result.json", *(path.name for path in draft.iterdir())}):
                for source, target in (folder, old), (draft, folder):
                    if (source / name).exists():
                        (source / name).rename(target / name)


def _check_continues(new: Path, old: Path) -> None:
    if not RunDirectory(new).holds_run():
        raise RunError("the run has written nothing yet")
    for claim in old.glob(f"{_CLAIMS}/*.json"):
        twin = new / _CLAIMS / claim.name
        if not twin.exists() or twin.read_bytes() != claim.read_bytes():
            raise InputError(
                f"{old} holds another run, or has been trained further here; name another folder"
            )


def copy_from_url(url: str, folder: Path) -> None:
    """Copies a run from object storage, and joins the segments of each of its logs."""
    source = open_storage(url)

    def copy(name: str) -> None:
        if (data := source.read(name)) is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

    for name in "config.yaml", "result.json":  # With a result, all the rest is final.
        copy(name)
    for name in reversed(Checkpoints(source).names()):  # The newest is the last to be deleted.
        for file in {*source.names(f"checkpoints/{name}")} - {MANIFEST}:
            copy(f"checkpoints/{name}/{file}")
        # The learner deletes a manifest first, so the other files were all there if this is.
        copy(f"checkpoints/{name}/{MANIFEST}")
    for name in source.names(_CLAIMS):
        copy(f"{_CLAIMS}/{name}")
    for log_name in {*get_args(LogName)} & {*source.names()}:
        with (folder / f"{log_name}.jsonl").open("wb") as log:
            log.writelines(line + b"\n" for line in source.read_lines(log_name))
