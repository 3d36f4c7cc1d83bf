"""`pronk.train`: a whole run on this machine."""

import os
import re
import subprocess
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import grpc

from pronk.cores import usable_cores
from pronk.envs.making import make_envs
from pronk.errors import InputError, RunError
from pronk.local.display import Display
from pronk.local.resolving import resolve_config
from pronk.local.services import LocalServices
from pronk.local.sizing import fit_to_cores
from pronk.runs.directory import RunDirectory
from pronk.service.rpc import open_channel
from pronk.v1.learner_service_pb2 import GetStatusRequest
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub

_WATCH_SECONDS = 0.25


def train(
    what: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    *,
    metrics_port: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Trains until a stop condition, and returns what result.json holds, with `run_dir` added.

    However it ends, no process is left, and an interrupted learner first saves a checkpoint.

    Args:
        what: a preset, a YAML file, an environment id, or a run directory to resume.
        overrides: changes to the config, by dotted key or as nested mappings.
        run_dir: where the run is kept; one that holds a run resumes it. By default, under runs/.
        metrics_port: the first of consecutive ports for Prometheus metrics; by default, any.
        quiet: show only warnings, and no progress.

    Raises:
        InputError: the config, the environment or the run directory is at fault.
        RunError: the run failed.
    """
    what = os.fspath(what)
    config = resolve_config(what, overrides)
    with closing(make_envs(config.env, 1)) as envs:  # Refuse a bad one before anything starts.
        sizing = fit_to_cores(config, envs.spaces, usable_cores())
    directory = RunDirectory(run_dir or _default_run_dir(what))
    verb = "Resuming" if directory.checkpoints.names() else "Training"

    with (
        closing(Display(config.stop, quiet)) as display,
        closing(LocalServices(config, str(directory), sizing, metrics_port, display.warn)) as run,
    ):
        actors = f"{sizing.actors} x {config.actors.envs_per_actor} environments"
        display.say(f"{verb} {config.env.id} with {config.algo.name} on {actors}, in {directory}")
        display.say(f"The learner is at {run.address}; its metrics are at {run.metrics['learner']}")
        _watch(run, display)
    result = directory.result()
    if result is None:
        raise RunError(f"the learner left no result in {directory}")
    return {**result, "run_dir": str(directory)}


def _watch(run: LocalServices, display: Display) -> None:
    """Returns when the learner has finished the run, and raises if it ends in any other way."""
    line: Mapping[str, float] = {}
    with open_channel(run.address) as channel:
        learner = LearnerServiceStub(channel)
        while run.learner.process.poll() is None:
            with suppress(grpc.RpcError):  # It may be starting or stopping.
                line = learner.GetStatus(GetStatusRequest(), timeout=1).metrics
            display.show(line)
            run.replace_the_dead(line.get("env_steps", 0))
            with suppress(subprocess.TimeoutExpired):
                run.learner.process.wait(_WATCH_SECONDS)
    if status := run.learner.process.returncode:
        error = InputError if status == InputError.exit_status else RunError
        raise error(run.learner.cause_of_death())


def _default_run_dir(what: str) -> str:
    if RunDirectory(what).holds_run():
        return what
    name = re.sub(r"[^\w-]+", "-", re.sub(r"\.(ya?ml|json)$", "", Path(what).name))
    path = first = Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
    for attempt in range(2, 1000):
        try:
            path.mkdir(parents=True)  # Now, or two runs started in one second would share it.
            break
        except FileExistsError:
            path = first.with_name(f"{first.name}-{attempt}")
        except OSError as error:
            raise InputError(f"can't make {path}: {error.strerror}; use --run-dir") from None
    return str(path)
