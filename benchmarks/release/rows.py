"""The rows of the comparison: what each one runs, and the figures that one run gives."""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.peers.measuring import first_report, throughput
from benchmarks.peers.trainers import Settings
from benchmarks.release.commands import commands, wide

Figures = dict[str, float]
SPEED = "trained steps/s"

_PYTHON = Path(sys.executable)


class Row(NamedTuple):
    measure: Callable[[Settings, str, float], Figures]
    """Takes the settings, a PYTHONPATH, and the seconds to time for."""
    settings: Settings


def speed(settings: Settings, path: str, seconds: float) -> Figures:
    found = throughput(_PYTHON, "run_pronk", settings, seconds, path)
    return {
        SPEED: found.steps_per_second,
        "MB of each actor (PSS)": fmean(found.actor_megabytes),
        "network bytes a step": found.bytes_per_step,
    }


def launch(settings: Settings, path: str, _: float) -> Figures:
    often = {"metrics.every_seconds": 0.02, "pause": 0.01}
    seconds, _ = first_report(_PYTHON, "run_pronk", {**settings, **often}, path)
    return {"seconds to the first update": seconds}


def learning(settings: Settings, path: str, _: float) -> Figures:
    """A run that misses the goal counts with the preset's `stop.steps`."""
    seconds, steps = first_report(_PYTHON, "run_pronk", {"work": "learn", **settings}, path)
    return {"steps to the goal": steps, "seconds to the goal": seconds}


_ONE_FAST_ACTOR = {"actors.count": 1, "actors.envs_per_actor": 256, "algo.max_lag": 32}

TIMED = {
    "pong": Row(speed, {"work": "pong"}),
    "pong-float32": Row(speed, {"work": "pong", "learner.precision": "float32"}),
    "cartpole": Row(speed, {"work": "cartpole", **_ONE_FAST_ACTOR}),
    "cartpole-python": Row(
        speed, {"work": "cartpole-python", **_ONE_FAST_ACTOR, "actors.count": 2}
    ),
    "small": Row(speed, {"work": "small"}),
    "launch-small": Row(launch, {"work": "small"}),
    "launch-pong": Row(launch, {"work": "pong"}),
    "commands": Row(commands, {}),
    "wide": Row(wide, {}),
}
LEARNED = {
    f"learn-{preset}": Row(learning, {"preset": preset})
    for preset in ("cartpole", "cartpole-ppo", "pendulum-ppo")
}
_CATCH = {"env.id": "catch:Catch", "stop.return_mean": 0.8, "stop.steps": 200_000}
LEARNED["learn-catch"] = Row(learning, {"preset": "atari", **_CATCH})
LONG = {"learn-pong": Row(learning, {"preset": "pong-cpu", "stop.return_mean": 0})}
ROWS = TIMED | LEARNED | LONG
