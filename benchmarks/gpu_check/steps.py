"""The check's steps. Each is a process with a time limit, so that none can hide another."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_SOURCES = [ROOT, *sorted(ROOT.glob("services/*/"))]
_SECONDS_TO_STOP = 5
_SMALL_LEARNER = ["actors.envs_per_actor=4", "algo.unroll_steps=8", "algo.batch_steps=32"]
_SMALL_LEARNER += ["learner.threads=1", "--batches=3"]


class Step(NamedTuple):
    name: str
    title: str
    arguments: list[str]
    """Python's arguments. The last line that it prints is the step's result."""
    seconds: float
    target: str = ""


class Outcome(NamedTuple):
    step: Step
    failure: str
    """Empty if the step ran to its end and found nothing wrong. It may have missed its target."""
    seconds: float
    output: str
    errors: str


def plan_steps(folder: Path, *, is_rehearsal: bool) -> list[Step]:
    """The limits total six minutes, which leaves two for installing the wheels."""
    device = "cpu" if is_rehearsal else "cuda"
    tests = ["-m", "pytest", "-m", "gpu", "-q", "--tb=short", "-rfEs", "--color=no"]
    tests += ["--continue-on-collection-errors", *_files_with_gpu_tests()]
    tests += [] if is_rehearsal else ["--require-gpu", "--numprocesses=logical", "--maxprocesses=8"]
    learner = ["-m", "benchmarks.learner", "atari", f"learner.device={device}"]
    learner += _SMALL_LEARNER if is_rehearsal else ["algo.batch_steps=4096", "--batches=200"]
    pong = [str(folder / "pong"), f"learner.device={device}"]
    pong += ["stop.steps=1024"] if is_rehearsal else []

    def own(module: str, *arguments: str) -> list[str]:
        return ["-m", f"{__package__}.{module}", *arguments]

    steps = [
        Step("machine", "The machine", own("machine", device), 30),
        Step("update", "An update, against the CPU's", own("update", device), 50),
        Step("learner", "The learner alone", learner, 45, "250,000 steps/s on an H100"),
        Step("tests", "The GPU tests", tests, 100),
        Step("pong", "Pong", own("pong", *pong), 135, "18 in 60 s on 16 CPUs and an H100"),
    ]
    # A rehearsal is short anyway, and may share a slow machine.
    return [x._replace(seconds=5 * x.seconds) for x in steps] if is_rehearsal else steps


def run_step(step: Step, seconds: float, folder: Path) -> Outcome:
    """Runs this checkout's code, whether or not it is installed, and keeps the logs in `folder`."""
    paths = [*map(str, _SOURCES), *filter(None, [os.environ.get("PYTHONPATH")])]
    output, errors = (folder / f"{step.name}.{kind}.log" for kind in ("out", "err"))
    start = time.monotonic()
    with output.open("w") as stdout, errors.open("w") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-u", "-X", "faulthandler", *step.arguments],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            cwd=ROOT,
            # In a wide terminal, pytest's summary gives each failure's message.
            env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), "COLUMNS": "240"},
            process_group=0,
        )
    try:
        status = process.wait(seconds)
        failure = f"exit status {status}" if status else ""
    except subprocess.TimeoutExpired:
        failure = "out of time"
    finally:
        _stop(process)
    printed = (file.read_text(errors="replace").rstrip() for file in (output, errors))
    return Outcome(step, failure, time.monotonic() - start, *printed)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Interrupts the step, so that it says how far it got, and then kills what is left of it."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGINT)
        process.wait(_SECONDS_TO_STOP)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _files_with_gpu_tests() -> list[str]:
    """The other files need the development packages, and would take long to collect."""
    files = sorted(ROOT.glob("tests/**/test_*.py"))
    return [str(x.relative_to(ROOT)) for x in files if "mark.gpu" in x.read_text()]
