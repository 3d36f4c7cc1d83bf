"""The commands that read a run, timed on a short log and on a long one."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.solve import PRONK
from benchmarks.suite.runs import train

_LONG_LINES = 20_000
_COUNTS = "env_steps", "trained_steps", "seconds", "updates", "episodes"
_READ_LOGS = """
import json, pathlib, sys
for file in pathlib.Path(sys.argv[1]).glob("*.jsonl"):
    [json.loads(line) for line in file.open()]
"""


def time_reading(folder: Path) -> Iterator[tuple[str, float, float]]:
    """Yields each command's name and seconds, and those of a Python that only parses the logs."""
    short = folder / "short"
    long = folder / "long"
    train("CartPole-v1", 0, short, "stop.steps=20_000", "metrics.every_seconds=0.05")
    shutil.copytree(short, long)
    _lengthen(long / "metrics.jsonl")
    for run in short, long:
        bare = _seconds(sys.executable, "-c", _READ_LOGS, run)
        commands: dict[str, list[str | Path]] = {
            "compare": [run],
            "diagnose": [run, "--output", folder / "diagnosis.png"],
            "plot": [run, "--csv"],
        }
        for name, arguments in commands.items():
            yield f"{name}, {run.name} log", _seconds(PRONK, name, *arguments), bare


def _lengthen(log: Path) -> None:
    """Adds copies of the last line, as if the run had gone on at the same pace."""
    lines = log.read_text().splitlines()
    last = json.loads(lines[-1])
    with log.open("a") as file:
        for number in range(len(lines) + 1, _LONG_LINES + 1):
            counts = {key: round(last[key] * number / len(lines)) for key in _COUNTS}
            print(json.dumps(last | counts), file=file)


def _seconds(*command: str | Path) -> float:
    start = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start
