"""Copies a run's directory from a cluster to this machine."""

import inspect
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from zipfile import BadZipFile, ZipFile

from pronk.errors import InputError, RunError
from pronk.launch.cluster.problems import Teller, event_problems, pod_problems
from pronk.launch.cluster.state import find_run
from pronk.launch.cluster.tools import Cluster, Resource
from pronk.launch.pod import archiver
from pronk.runs.copying import copy_from_url, updating_copy

_SECONDS_TO_START = 300
_POLL_SECONDS = 0.3


def fetch(cluster: Cluster, name: str, folder: Path, say: Callable[[str], None]) -> None:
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
        with _reading(cluster, json.loads(record["reader"]), say) as pod, TemporaryFile() as file:
            # Sent as text, it works whichever release the run's image has.
            program = "python", "-c", inspect.getsource(archiver), record["runDir"]
            cluster.kubectl("exec", pod, "--", *program, out=file)
            try:
                ZipFile(file).extractall(draft)
            except BadZipFile:
                raise RunError(f"the copy of {name} was cut short; fetch it again") from None


@contextmanager
def _reading(cluster: Cluster, reader: Resource, say: Callable[[str], None]) -> Iterator[str]:
    """Runs a pod that has the run's volume, and yields its name."""
    name = cluster.kubectl("create", "--filename=-", "--output=name", given=reader).strip()
    try:
        _wait_until_running(cluster, name, Teller(say))
        yield name
    finally:
        cluster.kubectl("delete", name, "--wait=false", "--ignore-not-found")


def _wait_until_running(cluster: Cluster, name: str, teller: Teller) -> None:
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
