"""`pronk.train`: a whole run on this machine."""

import os
import re
import secrets
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import grpc

from pronk.cores import usable_cores
from pronk.errors import InputError, RunError
from pronk.local.display import Display
from pronk.local.network import Network
from pronk.local.ports import Ports
from pronk.local.resolving import probe_spaces, resolve_config
from pronk.local.services import LocalServices
from pronk.local.sizing import fit_to_cores
from pronk.runs.directory import RunDirectory
from pronk.service.rpc import open_channel
from pronk.service.security import Security, read_token
from pronk.service.tokens import with_token
from pronk.v1.learner_service_pb2 import GetStatusRequest
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub

_WATCH_SECONDS = 0.25


def train(
    what: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    *,
    resume_from: str | None = None,
    listen: str | None = None,
    advertise: str | None = None,
    security: Security | None = None,
    metrics_port: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Trains until a stop condition, and returns what result.json holds, with `run_dir` added.

    However it ends, no process is left, and an interrupted learner first saves a checkpoint.

    Args:
        what: a preset, a YAML file, an environment id, or a run directory to resume.
        overrides: changes to the config, by dotted key or as nested mappings.
        run_dir: a folder or a URL; one that holds a run resumes it. By default, under runs/.
        resume_from: `best` or a checkpoint's name, to rewind the run to.
        listen: `HOST:PORT` for actors on other machines; the weight store takes the next port.
        advertise: the host by which they reach this one, if that can't be told from `listen`.
        security: the token and TLS files for `listen`; by default `PRONK_TOKEN` or a new token.
        metrics_port: the first of consecutive ports for Prometheus metrics; by default, any.
        quiet: show only warnings, and no progress.

    Raises:
        InputError: the config, the environment or the run directory is at fault.
        RunError: the run failed.
    """
    what = os.fspath(what)
    config = resolve_config(what, overrides)
    if not listen and (advertise or config.actors.count == 0):
        raise InputError(f"{'--advertise' if advertise else 'actors.count=0'} needs --listen")
    security = security or Security(read_token())
    sizing = fit_to_cores(config, probe_spaces(config.env), usable_cores())
    with ExitStack() as stack:
        ports = stack.enter_context(closing(Ports()))
        network = (
            Network.open(listen, advertise, security)
            if listen
            else Network.private(ports, security.token)
        )
        directory = stack.enter_context(_run_directory(what, run_dir))
        display = stack.enter_context(closing(Display(config.stop, quiet)))
        run = LocalServices(
            config, str(directory), resume_from, sizing, network, ports, metrics_port, display.warn
        )
        stack.callback(run.close)
        verb = "Resuming" if directory.checkpoints.names() else "Training"
        actors = f"{sizing.actors} x {config.actors.envs_per_actor} environments"
        actors += " here" if listen else ""
        display.heading = (
            f"{verb} {config.env.id} with {config.algo.name} on {actors}, in {directory}\n"
            f"For what limits it: pronk status {run.network.learner}; "
            f"for metrics: http://{run.metrics['learner']}/metrics"
        )
        if listen:
            display.warn(f"On each other machine, run: {network.invitation}")
        try:
            _watch(run, display)
        except (KeyboardInterrupt, SystemExit):
            display.say(f"Stopping. To resume: pronk train {shlex.quote(str(directory))}")
            raise
    result = directory.result()
    if result is None:
        raise RunError(f"the learner left no result in {directory}")
    return {**result, "run_dir": str(directory)}


def _watch(run: LocalServices, display: Display) -> None:
    """Returns when the learner has finished the run, and raises if it ends in any other way."""
    line: Mapping[str, float] = {}
    with open_channel(run.network.learner, run.network.security) as channel:
        learner = with_token(LearnerServiceStub(channel), run.network.security.token)
        while run.learner.process.poll() != 0:
            with suppress(grpc.RpcError):  # It may be starting or stopping.
                line = learner.GetStatus(GetStatusRequest(), timeout=1).metrics
            display.show(line)
            run.replace_the_dead(line)
            with suppress(subprocess.TimeoutExpired):
                run.learner.process.wait(_WATCH_SECONDS)


@contextmanager
def _run_directory(what: str, given: str | os.PathLike[str] | None) -> Iterator[RunDirectory]:
    """Unless one is given, a new one, which goes again if bad input leaves nothing in it."""
    if given or RunDirectory(what).holds_run():
        yield RunDirectory(given or what)
        return
    name = re.sub(r"[^\w-]+", "-", re.sub(r"\.(ya?ml|json)$", "", Path(what).name))
    path = Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    directory = RunDirectory(path)
    try:
        yield directory
    except InputError:
        if not directory.checkpoints.names():
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.parent.rmdir()
        raise
