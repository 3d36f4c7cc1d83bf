"""The steps that the benchmark of logged data and constraints is made of."""

import json
import subprocess
import time
from pathlib import Path

import minari
import numpy as np

from benchmarks.solve import PRONK
from benchmarks.suite.runs import Outcome, train


def evaluated(run: Path, episodes: int, *arguments: str) -> Outcome:
    command = [str(PRONK), "eval", str(run), f"--episodes={episodes}", "--json", *arguments]
    report: Outcome = json.loads(subprocess.check_output(command))
    return report


def recorded(what: str, output: Path, seed: int, *arguments: str) -> Outcome:
    command = [str(PRONK), "record", what, f"--output={output}", f"--seed={seed}", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    returns = [episode.rewards.sum() for episode in minari.MinariDataset(output / "data")]
    return {"return_mean": float(np.mean(returns))}


def trained_and_evaluated(what: str, seed: int, run: Path, *settings: str) -> Outcome:
    """Returns the seconds from launch to exit, and the newest policy's return on new episodes."""
    start = time.monotonic()
    train(what, seed, run, *settings)
    seconds = time.monotonic() - start
    return {"seconds": seconds, "return_mean": evaluated(run, 32)["return_mean"]}


def mean_of_curve(run: Path) -> float:
    """The mean return over all of a run's episodes, which is higher if it has learned sooner."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    points = [(x["env_steps"], x["return_mean"]) for x in lines if x["return_mean"] is not None]
    steps, returns = np.transpose(points)
    return float(np.interp(np.linspace(0, steps[-1], 200), steps, returns).mean())
