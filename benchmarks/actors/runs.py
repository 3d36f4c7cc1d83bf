"""The single runs that the benchmark of more actors is made of."""

import json
import subprocess
import time
from functools import cache
from pathlib import Path

from benchmarks.peers.measuring import last_outcome
from benchmarks.peers.trainers import RLLIB_WITH_BOX2D
from benchmarks.release.trees import THIS_TREE, prepared
from benchmarks.solve import PRONK
from benchmarks.suite.runs import Outcome, train
from benchmarks.suite.tasks import ALL, WINDOW
from pronk.config.loading import load_config

_TIMED_SECONDS = 15
_SECONDS_TO_START_AN_ACTOR = 0.25
_PONG = "ALE/Pong-v5"
_COMPUTING = "benchmarks.computing:ComputingLunarLander-v3"


def waiting(task: str) -> str:
    """The id of a task behind a simulator that waits."""
    return f"benchmarks.waiting:Waiting{ALL[task].env_id}"


@cache
def _path() -> str:
    return prepared(THIS_TREE)


def _train_waiting(
    task: str, seed: int, run: Path, actors: int, wait: float, *more: str
) -> Outcome:
    sizes = f"actors.count={actors}", "actors.envs_per_actor=1"
    settings = f"env.kwargs.seconds={wait}", *sizes, *more
    return train(waiting(task), seed, run, *settings, path=_path())


def speed(run: Path, seed: int, actors: int, wait: float) -> Outcome:
    """Measures the steps in a second, once every actor has started."""
    seconds = 5 + _SECONDS_TO_START_AN_ACTOR * actors + _TIMED_SECONDS
    settings = f"stop.seconds={seconds}", "metrics.every_seconds=0.2"
    _train_waiting("LunarLander", seed, run, actors, wait, *settings)
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    # Chunks from a few actors are rare, so the period begins and ends with an arrival.
    timed = [line for line in lines if line["seconds"] >= seconds - _TIMED_SECONDS]
    first, *_, last = (line for line in timed if line["steps_per_second"])
    steps = last["env_steps"] - first["env_steps"]
    return {"steps_per_second": steps / (last["seconds"] - first["seconds"])}


def goal(run: Path, task: str, seed: int, actors: int, wait: float, cap: float) -> Outcome:
    """Trains to a task's goal, with one waiting simulator in each actor."""
    start = time.monotonic()
    stops = f"stop.return_mean={ALL[task].goal}", f"stop.seconds={cap}"
    result = _train_waiting(task, seed, run, actors, wait, *stops)
    return _outcome(result, start)


def computed_goal(run: Path, seed: int, actors: int, cap: float) -> Outcome:
    """Trains to LunarLander's goal, behind a simulator that computes."""
    start = time.monotonic()
    stops = f"stop.return_mean={ALL['LunarLander'].goal}", f"stop.seconds={cap}"
    result = train(_COMPUTING, seed, run, f"actors.count={actors}", *stops, path=_path())
    return _outcome(result, start)


def rllib_goal(
    home: Path, algorithm: str, seed: int, actors: int, wait: float, cap: float
) -> Outcome:
    """The same for LunarLander with RLlib, which doesn't check its goal on new episodes."""
    task = "LunarLander"
    settings = {"algorithm": algorithm, "env_id": waiting(task), "wait_seconds": wait}
    limits = {"goal": ALL[task].goal, "window": WINDOW, "most_seconds": cap}
    given = {**settings, **limits, "runners": actors, "seed": seed}
    python = RLLIB_WITH_BOX2D.python(home)
    seconds, outcome = last_outcome(python, "run_rllib_goal", given, str(THIS_TREE))
    return {**outcome, "seconds": seconds}


def pong(run: Path, seed: int, actors: int) -> Outcome:
    """Trains on the CPU with the settings that a GPU gets, and the lag of that many actors.

    As in `pong-cpu`, actions are not sticky.
    """
    command = [str(PRONK), "config", _PONG, "learner.device=cuda", f"actors.count={actors}"]
    command.append("env.atari.sticky_actions=0")
    file = run.with_suffix(".yaml")
    file.write_bytes(subprocess.check_output(command))
    lag = load_config(str(file)).lag_for(actors)
    start = time.monotonic()
    stops = "stop.return_mean=18", "stop.steps=2_000_000"
    result = train(str(file), seed, run, "learner.device=cpu", f"algo.max_lag={lag}", *stops)
    return _outcome(result, start)


def _outcome(result: Outcome, start: float) -> Outcome:
    return {
        "reached": result["stopped_by"] == "return_mean",
        "seconds": time.monotonic() - start,
        "training_seconds": result["seconds"],
        "steps": result["env_steps"],
        "return_mean": result["return_mean"],
    }
