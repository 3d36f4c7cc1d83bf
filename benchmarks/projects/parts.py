"""The parts of the benchmark of logged data and constraints. Each yields its report's lines."""

import re
from collections.abc import Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.measuring import last_outcome
from benchmarks.peers.report import markdown_row
from benchmarks.peers.trainers import d3rlpy
from benchmarks.projects import runs
from benchmarks.release.trees import THIS_TREE
from benchmarks.suite.runs import Outcome, once, train

_EXPERTS = {"LunarLander-v3": 250, "HalfCheetah-v5": 5000}
_MIDDLING = {"HalfCheetah-v5": 3000, "Hopper-v5": 1200}
_SPARSE = {
    "MountainCar-v0": (-120, -105),
    "MountainCarContinuous-v0": (90, 92),
    "minigrid:MiniGrid-DoorKey-6x6-v0": (0.9, 0.95),
}
"""Each task's goal, and the return of the policy that is recorded."""
_WRAPPERS = "benchmarks.projects.envs"


class Options(NamedTuple):
    seeds: Sequence[int]
    home: Path
    out: Path

    def run(self, *names: object) -> Path:
        return self.out / re.sub(r"\W", "-", "-".join(map(str, names)))

    def data(self, env_id: str, level: float, seed: int, amount: str) -> tuple[str, float]:
        """Records a policy that is trained to `level`. Returns the setting and the mean return."""
        run = self.run(env_id, level, seed)
        stops = f"stop.return_mean={level}", "stop.check_episodes=0"
        once(run, train, env_id, seed, run, *stops)
        folder = self.run(env_id, level, seed, "data")
        outcome = once(folder, runs.recorded, str(run), folder, seed, amount)
        return f"dataset.path={folder}", outcome["return_mean"]

    def learned(self, name: str, env_id: str, seed: int, *settings: str) -> Outcome:
        run = self.run(env_id, name, seed)
        return once(run, runs.trained_and_evaluated, env_id, seed, run, *settings)


def imitation(options: Options) -> Iterator[str]:
    """Imitation of 20 episodes of an expert."""
    yield from _heading("task", "seed", "the expert's return", "the imitation's", "seconds")
    for env_id, level in _EXPERTS.items():
        for seed in options.seeds:
            data, expert = options.data(env_id, level, seed, "--episodes=20")
            own = options.learned("imitation", env_id, seed, data, "algo.name=bc")
            yield _row(env_id, seed, expert, own["return_mean"], own["seconds"])


def offline(options: Options) -> Iterator[str]:
    """Offline learning from 200k steps of a middling policy."""
    yield from _heading("task", "seed", "the data's return", "imitation's", "offline", "seconds")
    for env_id, level in _MIDDLING.items():
        for seed in options.seeds:
            data, logged = options.data(env_id, level, seed, "--steps=200000")
            copied = options.learned("bc", env_id, seed, data, "algo.name=bc")
            own = options.learned("offline", env_id, seed, data, "dataset.offline=true")
            yield _row(
                env_id, seed, logged, copied["return_mean"], own["return_mean"], own["seconds"]
            )


def peers(options: Options) -> Iterator[str]:
    """d3rlpy's IQL and TD3+BC on the same data, each training for as long as Pronk's whole run."""
    yield from _heading("task", "seed", "Pronk's return", "IQL's", "TD3+BC's")
    peer = d3rlpy()
    python = peer.python(options.home)

    def outcome(given: dict[str, object]) -> Outcome:
        return dict(last_outcome(python, peer.driver, given, path="")[1])

    for env_id, level in _MIDDLING.items():
        for seed in options.seeds:
            data, _ = options.data(env_id, level, seed, "--steps=200000")
            own = options.learned("offline", env_id, seed, data, "dataset.offline=true")
            given = {"env_id": env_id, "seed": seed, "seconds": own["seconds"]}
            given["folder"] = data.partition("=")[2]
            others = (
                once(options.run(env_id, name, seed), outcome, given | {"algorithm": name})
                for name in ("IQL", "TD3PlusBC")
            )
            yield _row(env_id, seed, *(x["return_mean"] for x in (own, *others)))


def demonstrations(options: Options) -> Iterator[str]:
    """Steps to a sparse task's goal, without and with 10 episodes of an expert."""
    yield from _heading("task", "seed", "steps without", "steps with")
    for env_id, (goal, level) in _SPARSE.items():
        for seed in options.seeds:
            stop = f"stop.return_mean={goal}"
            alone = options.run(env_id, "alone", seed)
            without = once(alone, train, env_id, seed, alone, stop)
            data, _ = options.data(env_id, level, seed, "--episodes=10")
            run = options.run(env_id, "shown", seed)
            shown = once(run, train, env_id, seed, run, stop, data)
            yield _row(env_id, seed, without["env_steps"], shown["env_steps"])


def inventory(options: Options) -> Iterator[str]:
    """The example's shop after a minute, in a year that neither training nor `best` has seen."""
    yield from _heading("seed", "the tuned rule's return", "the policy's")
    last_year = "env.kwargs.years=[7]"
    with chdir(THIS_TREE / "examples/inventory"):
        for seed in options.seeds:
            logs, tested, run = (options.run("shop", x, seed) for x in ("logs", "test", "run"))
            rule = "--policy=shop:reorder", "--episodes=500"
            once(logs, runs.recorded, "shop:Shop", logs, seed, *rule)
            usual = once(tested, runs.recorded, "shop:Shop", tested, seed, last_year, *rule)
            once(run, train, "run.yaml", seed, run, f"dataset.path={logs}", "stop.seconds=60")
            own = runs.evaluated(run, 500, last_year, "--checkpoint=best")
            yield _row(seed, usual["return_mean"], own["return_mean"])


def constraint(options: Options) -> Iterator[str]:
    """HalfCheetah after 1.5M steps, with at most 25 steps of an episode above a speed limit."""
    yield from _heading("seed", "the best checkpoint's return", "its cost on 100 new episodes")
    settings = f"env.wrappers=['{_WRAPPERS}:SpeedLimit']", "constraints.cost=25"
    for seed in options.seeds:
        run = options.run("constraint", seed)
        once(run, train, "HalfCheetah-v5", seed, run, *settings, "stop.steps=1_500_000")
        report = runs.evaluated(run, 100, "--checkpoint=best")
        yield _row(seed, report["return_mean"], report["info_cost"])


def privileged(options: Options) -> Iterator[str]:
    """The mean return of the first 150k steps of a Pendulum whose gravity and mass are hidden."""
    yield from _heading("seed", "with a critic that sees them", "without")
    wrapper = f"env.wrappers=['{_WRAPPERS}:HiddenPhysics']"
    settings = wrapper, "stop.steps=150_000", "metrics.every_steps=5000"
    for seed in options.seeds:
        means = []
        for ignored in ("", "critic"):
            run = options.run("privileged", ignored, seed)
            once(run, train, "Pendulum-v1", seed, run, *settings, f"env.ignore_parts=[{ignored}]")
            means.append(runs.mean_of_curve(run))
        yield _row(seed, *means)


PARTS = {
    x.__name__: x
    for x in (imitation, offline, peers, demonstrations, inventory, constraint, privileged)
}


def _row(*cells: object) -> str:
    return markdown_row(*(f"{x:,.0f}" if isinstance(x, float) else x for x in cells))


def _heading(*names: str) -> Iterator[str]:
    yield markdown_row(*names)
    yield "|---" * len(names) + "|"
