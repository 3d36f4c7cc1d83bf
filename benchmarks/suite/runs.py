"""Makes one run of the suite, in a process of its own, and times it from launch to exit."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median
from typing import Any

import gymnasium

from benchmarks.release.trees import THIS_TREE
from benchmarks.suite.tasks import ALL, WINDOW

CAP_SECONDS = 600
Outcome = dict[str, Any]


def once(run: Path, make: Callable[..., Outcome], *arguments: object) -> Outcome:
    """Returns a run's saved outcome, and first makes the run if it has none."""
    if not (file := run.with_suffix(".json")).exists():
        shutil.rmtree(run, ignore_errors=True)
        run.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(make(*arguments)))
    outcome: Outcome = json.loads(file.read_text())
    return outcome


def run_pronk(
    name: str, seed: int, run_dir: Path, actors: int | None = None, path: str | None = None
) -> Outcome:
    """`path` is a PYTHONPATH that selects another tree of Pronk."""
    run_dir.mkdir(parents=True)  # Fails if it is there: a resumed run would flatter the time.
    start = time.monotonic()
    stops = f"stop.return_mean={ALL[name].goal}", f"stop.seconds={CAP_SECONDS}"
    sizes = [f"actors.count={actors}"] if actors else []
    result = train(ALL[name].env_id, seed, run_dir, *stops, *sizes, path=path)
    return _timed(
        start,
        reached=result["stopped_by"] == "return_mean",
        steps=result["env_steps"],
        return_mean=result["return_mean"],
        checked_return_mean=result.get("checked_return_mean"),
    )


def run_peer(python: Path, driver: str, name: str, seed: int, cap: float) -> Outcome:
    """A peer that is stopped short of the goal counts with the time that it was given."""
    start = time.monotonic()
    command = [str(python), "-m", f"benchmarks.suite.{driver}", name, str(seed), str(cap)]
    output = subprocess.check_output(command, text=True, cwd=THIS_TREE)
    return {**json.loads(output.splitlines()[-1]), "seconds": time.monotonic() - start}


def run_longer(name: str, seed: int, finished: Path, run_dir: Path, seconds: float) -> Outcome:
    """Resumes a copy of a run without its goal, for the steps that `seconds` in all would give.

    The steps come from the timed run's speed, so other work may share the machine with this one.
    It has held if it ends within a tenth of the way from random play to the goal.
    """
    shutil.copytree(finished, run_dir)
    timed = json.loads((finished / "result.json").read_text())
    steps = round(timed["env_steps"] * seconds / timed["seconds"])
    stops = "stop.return_mean=off", f"stop.steps={steps}"
    final = train(ALL[name].env_id, seed, run_dir, *stops)["return_mean"]
    goal = ALL[name].goal
    floor = goal - 0.1 * (goal - _random_return(name))
    return {"held": final >= floor, "return_mean": final, "floor": floor, "steps": steps}


def train(what: str, seed: int, run_dir: Path, *settings: str, path: str | None = None) -> Outcome:
    """Runs `pronk train`, and returns its result."""
    command = [sys.executable, "-P", "-m", "pronk.cli", "train", what, f"--run-dir={run_dir}"]
    command += [f"metrics.return_window={WINDOW}", f"seed={seed}", *settings]
    variables = {**os.environ, "PYTHONPATH": path} if path else None
    with run_dir.with_suffix(".log").open("w") as log:
        subprocess.run(command, check=True, stdout=log, stderr=log, env=variables)
    result: Outcome = json.loads((run_dir / "result.json").read_text())
    return result


def count(outcomes: list[Outcome], key: str) -> str:
    return f"{sum(x[key] for x in outcomes)} of {len(outcomes)}" if outcomes else ""


def spread(outcomes: list[Outcome], key: str) -> str:
    """Returns the median and the range of a figure."""
    values = [x[key] for x in outcomes]
    if not values:
        return ""
    form = ",.1f" if max(map(abs, values)) < 100 else ",.0f"
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def _timed(start: float, reached: bool, **figures: Any) -> Outcome:
    """A run that misses its goal, or reaches it too late, counts as the cap."""
    seconds = time.monotonic() - start
    reached = reached and seconds <= CAP_SECONDS
    return {"reached": reached, "seconds": seconds if reached else CAP_SECONDS, **figures}


def _random_return(name: str) -> float:
    """Returns the mean return of random play. An episode with no time limit ends at 1,000 steps."""
    env_id, returns = ALL[name].env_id, []
    with gymnasium.make(env_id) as env:
        limit = (env.spec and env.spec.max_episode_steps) or 1000
        env.action_space.seed(0)
        for seed in range(WINDOW):
            env.reset(seed=seed)
            returns.append(0.0)
            for _ in range(limit):
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
                returns[-1] += float(reward)
                if terminated or truncated:
                    break
    return fmean(returns)
