"""Runs one trainer's driver script without network access, and measures it from outside."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.peers.trainers import Settings, Trainer

# With a namespace of processes too, all that a trainer has started ends with it.
_APART = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
_WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
_WARM_UP_SECONDS = 3
# A driver writes this in one piece, for its trainer's other processes may log on the same line.
_PROGRESS = re.compile(r"<trained ([1-9]\d*)>")
_OUTCOME = re.compile(r"<outcome (\{.*?\})>")


class Throughput(NamedTuple):
    steps_per_second: float
    gigabytes: float
    """The memory of all its processes at the end, with shared pages counted once (PSS)."""
    actor_megabytes: Sequence[float]
    """The same for each of Pronk's actors."""
    bytes_per_step: float
    """All that crossed its loopback interface, with TCP's headers, for each trained step."""


def throughput(
    python: Path, driver: str, settings: Settings, seconds: float, path: str | None = None
) -> Throughput:
    """Measures the speed between two of the driver's progress reports, after a warm-up.

    Here and below, `path` is a PYTHONPATH for the driver.
    """
    start: tuple[float, int, int] | None = None
    warm_at = None
    with _running(python, driver, settings, path) as process:
        for steps in _progress(process, driver, settings):
            now, sent = time.monotonic(), _loopback_bytes(process.pid)
            warm_at = warm_at or now + _WARM_UP_SECONDS
            start = start or ((now, steps, sent) if now >= warm_at else None)
            if start and now >= start[0] + seconds and (trained := steps - start[1]):
                break
        assert start
        speed, traffic = trained / (now - start[0]), (sent - start[2]) / trained
        return Throughput(speed, *memory(process.pid), traffic)


def tuned(trainer: Trainer, python: Path, work: str, seconds: float) -> Settings:
    """Runs each of the trainer's settings briefly, and returns the fastest."""
    options = [{"work": work, **settings} for settings in trainer.tunings[work]]
    if len(options) == 1 or not seconds:
        return options[0]

    def speed(settings: Settings) -> float:
        found = throughput(python, trainer.driver, settings, seconds).steps_per_second
        print(f"{trainer.name}, {settings}: {found:,.0f}", file=sys.stderr)
        return found

    return max(options, key=speed)


def first_report(
    python: Path, driver: str, settings: Settings, path: str | None = None
) -> tuple[float, int]:
    """Returns the seconds from launch to the driver's first progress report, and its steps."""
    start = time.monotonic()
    with _running(python, driver, settings, path) as process:
        steps = next(_progress(process, driver, settings))
        return time.monotonic() - start, steps


def seconds_to_solve(python: Path, driver: str, seed: int) -> float:
    """Returns the seconds from launch to exit."""
    start = time.monotonic()
    with _running(python, driver, {"work": "solve", "seed": seed}) as process:
        output, _ = process.communicate()
    if process.returncode:
        raise SystemExit(f"{driver} didn't solve CartPole with seed {seed}:\n{output[-3000:]}")
    return time.monotonic() - start


def last_outcome(python: Path, driver: str, settings: Settings, path: str) -> tuple[float, Any]:
    """Returns the last outcome that the driver prints, and the seconds from launch until then."""
    start = time.monotonic()
    found = None
    last_lines = deque[str](maxlen=30)
    with _running(python, driver, settings, path) as process:
        for line in process.stdout or ():
            last_lines.append(line)
            if outcome := _OUTCOME.search(line):
                found = time.monotonic() - start, json.loads(outcome[1])
    if process.returncode > 0 or not found:
        raise SystemExit(f"{driver} failed with {settings}:\n{''.join(last_lines)}")
    return found


@contextmanager
def _running(
    python: Path, driver: str, settings: Settings, path: str | None = None
) -> Iterator["subprocess.Popen[str]"]:
    script = Path(__file__).with_name(f"{driver}.py")
    variables = {**os.environ, "OMP_NUM_THREADS": "1", "RAY_USAGE_STATS_ENABLED": "0"}
    if path:
        variables["PYTHONPATH"] = path
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        subprocess.Popen(
            [*_APART, *_WITH_LOOPBACK, python, "-P", script, json.dumps(settings)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=folder,
            env=variables,
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _progress(process: "subprocess.Popen[str]", driver: str, settings: Settings) -> Iterator[int]:
    """Yields the steps of each progress report, and exits with the driver's output if it ends."""
    last_lines = deque[str](maxlen=30)
    for line in process.stdout or ():
        last_lines.append(line)
        if progress := _PROGRESS.search(line):
            yield int(progress[1])
    raise SystemExit(f"{driver} failed with {settings}:\n{''.join(last_lines)}")


def _loopback_bytes(pid: int) -> int:
    """Returns the bytes that the kernel has counted on loopback in the process's namespace."""
    return int(Path(f"/proc/{pid}/net/dev").read_text().partition(" lo:")[2].split()[0])


def memory(pid: int) -> tuple[float, list[float]]:
    """Returns the gigabytes of all descendants, and the megabytes of each of Pronk's actors."""
    total, actors = 0, []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += (size := process.memory_full_info().pss)
            if "pronk_actor" in process.cmdline():
                actors.append(size / 1e6)
    return total / 1e9, actors
