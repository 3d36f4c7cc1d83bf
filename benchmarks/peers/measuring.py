"""Runs one trainer's driver script without network access, and measures it from outside."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.peers.trainers import Settings

# With a namespace of processes too, all that a trainer has started ends with it.
_APART = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
_WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
_WARM_UP_SECONDS = 3
# A driver writes this in one piece, for its trainer's other processes may log on the same line.
_PROGRESS = re.compile(r"<trained ([1-9]\d*)>")


class Throughput(NamedTuple):
    steps_per_second: float
    gigabytes: float
    """The memory of all its processes at the end, with shared pages counted once (PSS)."""


def throughput(python: Path, driver: str, settings: Settings, seconds: float) -> Throughput:
    """Measures the speed between two of the driver's progress reports, after a warm-up."""
    start: tuple[float, int] | None = None
    warm_at, last_lines = None, deque[str](maxlen=30)
    with _running(python, driver, settings) as process:
        for line in process.stdout or ():
            last_lines.append(line)
            if not (progress := _PROGRESS.search(line)):
                continue
            now, steps = time.monotonic(), int(progress[1])
            warm_at = warm_at or now + _WARM_UP_SECONDS
            start = start or ((now, steps) if now >= warm_at else None)
            if start and now >= start[0] + seconds:
                return Throughput((steps - start[1]) / (now - start[0]), _gigabytes(process.pid))
    raise SystemExit(f"{driver} failed with {settings}:\n{''.join(last_lines)}")


def seconds_to_solve(python: Path, driver: str, seed: int) -> float:
    """Returns the seconds from launch to exit."""
    start = time.monotonic()
    with _running(python, driver, {"work": "solve", "seed": seed}) as process:
        output, _ = process.communicate()
    if process.returncode:
        raise SystemExit(f"{driver} didn't solve CartPole with seed {seed}:\n{output[-3000:]}")
    return time.monotonic() - start


@contextmanager
def _running(python: Path, driver: str, settings: Settings) -> Iterator["subprocess.Popen[str]"]:
    script = Path(__file__).with_name(f"{driver}.py")
    variables = {**os.environ, "OMP_NUM_THREADS": "1", "RAY_USAGE_STATS_ENABLED": "0"}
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


def _gigabytes(pid: int) -> float:
    total = 0
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e9
