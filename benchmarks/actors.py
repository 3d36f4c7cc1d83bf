"""Measures what more actors give, with no settings but the goal and the number of actors.

python -m benchmarks.actors speed --actors 2 8 32 128 --wait-ms 50
python -m benchmarks.actors goal --actors 4 16 64 --wait-ms 10 --seeds 101 102
python -m benchmarks.actors goal --actors 8 32 --tasks LunarLander Hopper --seeds 101 102

With --wait-ms, each actor has one simulator, which waits that long in each step.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.solve import PRONK
from benchmarks.suite.tasks import ALL, WINDOW

_TIMED_SECONDS = 15
_SECONDS_TO_START_AN_ACTOR = 0.25

Line = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "goal"])
    parser.add_argument("--actors", nargs="+", type=int, required=True)
    parser.add_argument("--tasks", nargs="+", choices=ALL, default=["LunarLander"])
    parser.add_argument("--wait-ms", type=float, default=0)
    parser.add_argument("--seeds", nargs="+", type=int, default=[101])
    parser.add_argument("--most-seconds", type=float, default=600)
    args = parser.parse_args()
    if args.measure == "speed" and not args.wait_ms:
        parser.error("speed is measured against that of the simulators, so give --wait-ms")
    for task in args.tasks:
        for actors in args.actors:
            measure = _speed if args.measure == "speed" else _goal
            print(f"{task}, {actors} actors: {measure(task, actors, args)}", flush=True)


def _speed(task: str, actors: int, args: argparse.Namespace) -> str:
    seconds = 5 + _SECONDS_TO_START_AN_ACTOR * actors + _TIMED_SECONDS
    lines = _train(task, actors, args.wait_ms, f"stop.seconds={seconds}")
    # Chunks from a few actors are rare, so the period begins and ends with an arrival.
    timed = [line for line in lines if line["seconds"] >= seconds - _TIMED_SECONDS]
    first, *_, last = (line for line in timed if line["steps_per_second"])
    speed = (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"])
    return f"{speed:,.0f} steps/s, {speed * args.wait_ms / 1000 / actors:.0%} of linear"


def _goal(task: str, actors: int, args: argparse.Namespace) -> str:
    stops = f"stop.return_mean={ALL[task].goal}", f"stop.seconds={args.most_seconds}"
    ends = [_train(task, actors, args.wait_ms, f"seed={x}", *stops)[-1] for x in args.seeds]
    reached = sum(end["stopped_by"] == "return_mean" for end in ends)
    steps = sorted(round(end["env_steps"] / 1000) for end in ends)
    seconds = sorted(round(end["seconds"]) for end in ends)
    working = median(end["working_actors"] for end in ends)
    return (
        f"{reached} of {len(ends)} reached the goal; thousands of steps {steps}; "
        f"seconds of training {seconds}; {working:g} working at the end"
    )


def _train(task: str, actors: int, wait_ms: float, *settings: str) -> list[Line]:
    """Returns the metrics lines, and then the result."""
    what = [ALL[task].env_id]
    if wait_ms:
        what = [f"benchmarks.waiting:Waiting{what[0]}", f"env.kwargs.seconds={wait_ms / 1000}"]
        what.append("actors.envs_per_actor=1")
    what += [f"actors.count={actors}", f"metrics.return_window={WINDOW}", *settings]
    with tempfile.TemporaryDirectory() as folder:
        command = [str(PRONK), "train", *what, "metrics.every_seconds=0.2", f"--run-dir={folder}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        lines = Path(folder, "metrics.jsonl").read_text().splitlines()
        return [*map(json.loads, lines), json.loads(Path(folder, "result.json").read_text())]


if __name__ == "__main__":
    main()
