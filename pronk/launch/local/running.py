"""Starts the services of a planned run, and watches them until it ends."""

import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import grpc

from pronk.config.remote import REMOTE
from pronk.errors import InputError
from pronk.host.files import replacing
from pronk.launch.local.display import Display
from pronk.launch.local.planning import Launch, Request
from pronk.launch.local.services import LocalServices
from pronk.launch.local.standby import Standby
from pronk.launch.local.steering import Steering
from pronk.launch.local.wiring import Wiring
from pronk.runs.directory import RunDirectory
from pronk.runs.ending import Ending, describe_recipe, ending_of
from pronk.runs.resolving import as_path
from pronk.runtime.rpc import open_channel, with_token
from pronk.v1.learner_service_pb2 import GetStatusRequest
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub

_WATCH_SECONDS = 0.25
_SECONDS_FOR_A_FINISHED_LEARNER = 10.0
_SECONDS_TO_FILM = 300
_VIDEO_SECONDS = 30


def run_launch(request: Request, launch: Launch, standby: Standby, wiring: Wiring) -> Ending:
    try:
        return _run(request, launch, standby, wiring)
    except InputError:
        if launch.new_run:
            launch.new_run.discard()
        raise


def _run(request: Request, launch: Launch, standby: Standby, wiring: Wiring) -> Ending:
    config = launch.resolved.config
    run_dir = str(launch.directory)
    folder = Path.cwd()
    # Another thread of the caller may change folder during the run.
    directory = RunDirectory(
        folder / launch.directory.folder if launch.directory.folder else run_dir
    )
    earlier = directory.result() if directory.holds_run() else None

    steering = Steering(request.callbacks, run_dir, launch.live_config)

    def is_finished() -> bool:
        """Whether the run has a result. The learner writes it before it stops the actors."""
        result = directory.result()
        # An old result is either about to be removed, or that of a run with nothing left to do.
        return bool(result) and (
            result != earlier or run.learner.wait(_SECONDS_FOR_A_FINISHED_LEARNER)
        )

    with ExitStack() as stack:
        network = wiring.network
        if request.address_file:
            with replacing(request.address_file) as draft:
                draft.write_text(f"{network.learner}\n")
        display = stack.enter_context(closing(Display(launch.live_config.stop, request.quiet)))
        verb = "Resuming" if directory.checkpoints.names() else "Training"
        if launch.changes:
            display.warn(f"Changing the settings of {run_dir}: {'; '.join(launch.changes)}")
        group = standby.group
        wiring.share_credentials(directory)
        group.echo = display.warn
        stack.callback(group.close)
        run = LocalServices(
            standby,
            launch.resolved,
            run_dir,
            request.resume_from,
            launch.processes,
            wiring,
            request.metrics_port,
            display.warn,
            has_callbacks=bool(request.callbacks),
        )
        stack.callback(run.stop_learner)
        actors = f"{launch.processes.actors} x {config.actors.envs_per_actor} environments"
        actors += " here" if request.listen else ""
        if config.actors.clients:
            actors = (
                f"{config.actors.clients} clients x {config.actors.envs_per_actor} environments"
            )
        elif config.has_clients:
            actors = "its clients' environments"
        subject = f"{len(names)} tasks" if (names := config.env.task_names) else config.env.id
        if config.is_offline:
            actors = f"the logged steps of {config.dataset.path}"
            subject = subject if config.has_env else "a policy"
        device = "the CPU"
        if launch.gpus:
            device = (
                launch.gpus[0]
                if len(launch.gpus) == 1
                else f"{len(launch.gpus)} x {launch.gpus[0]}"
            )
        reason = launch.resolved.recipe.reason
        recipe = f"{describe_recipe(reason, config.stop)}\n" if reason else ""
        display.heading = (
            f"{verb} {subject} with {config.algo.name} on {actors}, in {run_dir}\n"
            f"{recipe}"
            f"The learner is on {device}, with batches of {config.algo.batch_steps:,} steps\n"
            f"For what limits it: pronk status {network.learner}; "
            f"for metrics: http://{run.metrics['learner']}/metrics"
        )
        if request.listen:
            display.warn(f"On each other machine, run: {network.invitation}")
        channel = stack.enter_context(open_channel(network.learner, network.security))
        learner = with_token(LearnerServiceStub(channel), network.security.token)
        supervise = partial(_supervise, run, learner, display, is_finished)
        try:
            if request.callbacks:
                steering.call_back_during(supervise, learner)
            else:
                supervise(threading.Event())
        except (KeyboardInterrupt, SystemExit):
            display.say(f"Stopping. To resume: {_resuming_command(request, run_dir)}")
            raise
        if config.has_clients:
            run.wait_for_actors()
        ending = ending_of(run_dir, directory, steering.run.config.stop, earlier)
        has_video = config.metrics.trackers and config.env.id != REMOTE and not ending.was_finished
        if has_video and (cause := _track_video(str(directory), group.variables)):
            display.say(f"The trackers get no video: {cause}")
    for callback in request.callbacks:
        callback.on_end(steering.run, ending.result)
    return ending


def _resuming_command(request: Request, run_dir: str) -> str:
    if request.from_python:
        return f"call pronk.train again, with run_dir={run_dir!r}"
    return f"pronk train {shlex.quote(as_path(run_dir))}"


def _supervise(
    run: LocalServices,
    learner: LearnerServiceStub,
    display: Display,
    is_finished: Callable[[], bool],
    cancelled: threading.Event,
) -> None:
    """Returns when the learner exits with status 0, and raises if the run fails."""
    line: Mapping[str, float] = {}
    while run.learner.process.poll() != 0 and not cancelled.is_set():
        with suppress(grpc.RpcError):  # It may be starting or stopping.
            line = learner.GetStatus(GetStatusRequest(), timeout=1).metrics
        display.show(line)
        run.restart_dead_services(line, is_finished)
        run.learner.wait(_WATCH_SECONDS)


def _track_video(run_dir: str, variables: Mapping[str, str]) -> str | None:
    """Runs `pronk eval` with these environment variables. Returns why it failed, if it did."""
    with tempfile.TemporaryDirectory(prefix="pronk-") as folder:
        command = [sys.executable, "-P", "-m", "pronk.cli", "eval", run_dir, "--track"]
        command += [f"--video={folder}/episode.mp4", f"--video-seconds={_VIDEO_SECONDS}"]
        command += ["--episodes=1", "--max-episode-steps=1"]
        try:
            ended = subprocess.run(
                command, env=variables, capture_output=True, text=True, errors="replace",
                timeout=_SECONDS_TO_FILM,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            return f"it took over {_SECONDS_TO_FILM} seconds"
    last_line = ended.stderr.strip().rpartition("\n")[2]
    return last_line.removeprefix("pronk: error: ") if ended.returncode else None
