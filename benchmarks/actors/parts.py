"""The parts of the benchmark of more actors. Each yields the lines of its report."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.actors import runs
from benchmarks.actors.figure import draw_times
from benchmarks.actors.live import scale_live
from benchmarks.peers.report import markdown_row
from benchmarks.release.trees import THIS_TREE, checked_out, prepared
from benchmarks.suite.runs import CAP_SECONDS, Outcome, count, once, run_longer, run_pronk, spread
from benchmarks.suite.tasks import TASKS
from pronk.host.resources import usable_cpus

_STEPS_TASKS = "LunarLander", "HalfCheetah", "Hopper"
_MANY_ACTORS = 128
_LINEAR_WAIT = 0.05
_GOAL_WAIT = 0.01
_MOST_STEPS_PER_SECOND = 2500
"""Two cores keep up with this many steps, each of which wakes a process."""
_RLLIB_ACTORS = 16
_RLLIB_CAP_SECONDS = 400


class Options(NamedTuple):
    seeds: Sequence[int]
    tasks: Sequence[str] | None
    actors: Sequence[int] | None
    release: str
    kubeconfig: str | None
    values: Sequence[str]
    figure: Path | None
    home: Path
    out: Path

    def seeds_for(self, task: str) -> Sequence[int]:
        """A run of highway takes as long as all the others together, so it gets one seed."""
        return self.seeds[:1] if task == "highway" else self.seeds

    def run(self, *names: object) -> Path:
        return self.out.absolute() / "-".join(map(str, names))


def release(options: Options) -> Iterator[str]:
    """The suite as it comes, taking turns with the release."""
    yield from _heading("task", "reached", "seconds", "the release's", "sooner")
    ratios = []
    with checked_out(options.release) as tree:
        paths = {"own": prepared(THIS_TREE), options.release: prepared(tree)}
        for task in options.tasks or TASKS:
            found: dict[str, list[Outcome]] = {name: [] for name in paths}
            for seed in options.seeds_for(task):
                for name, path in paths.items():
                    run = options.run(task, name, seed)
                    found[name].append(once(run, run_pronk, task, seed, run, None, path))
            own, old = found.values()
            ratios.append(_median(old, "seconds") / _median(own, "seconds"))
            times = spread(own, "seconds"), spread(old, "seconds")
            yield markdown_row(task, count(own, "reached"), *times, f"{ratios[-1]:.2f}")
    yield f"\nThe geometric mean is {geometric_mean(ratios):.2f} times sooner."


def longer(options: Options) -> Iterator[str]:
    """The suite with 8 actors, and whether each run holds when it goes on three times as long."""
    yield from _heading("task", "actors", "reached", "held")
    for task in options.tasks or TASKS:
        for actors in options.actors or [8]:
            first = _suite_runs(options, task, actors, options.seeds_for(task))
            held = []
            for seed, outcome in first.items():
                if outcome["reached"]:
                    run = options.run(task, actors, seed)
                    copy = options.run(task, actors, seed, "longer")
                    held.append(
                        once(copy, run_longer, task, seed, run, copy, 3 * outcome["seconds"])
                    )
            yield markdown_row(
                task, actors, count([*first.values()], "reached"), count(held, "held")
            )


def steps(options: Options) -> Iterator[str]:
    """Steps to the goal, against the release's on two actors. Cheap steps let few actors work."""
    yield from _heading("task", "actors", "reached", "steps", "times the release's")
    for task in options.tasks or _STEPS_TASKS:
        usual = _release_steps(options, task)
        for actors in options.actors or [8, 32, _MANY_ACTORS]:
            own = [*_suite_runs(options, task, actors, _seeds(options, actors)).values()]
            yield _steps_row(task, actors, own, usual)


def waiting(options: Options) -> Iterator[str]:
    """The same with one simulator in each actor, which waits long enough for all to work."""
    yield from _heading("task", "actors", "reached", "steps", "times the release's")
    for task in options.tasks or _STEPS_TASKS:
        usual = _release_steps(options, task)
        for actors in options.actors or [32]:
            wait = actors / _MOST_STEPS_PER_SECOND
            own = _waiting_runs(options, task, actors, wait, _seeds(options, actors))
            yield _steps_row(task, actors, own, usual)


def linear(options: Options) -> Iterator[str]:
    """Steps in a second, with one simulator in each actor that waits 50 ms."""
    yield from _heading("actors", "steps/s", "of linear")
    for actors in options.actors or [2, 8, 32, _MANY_ACTORS]:
        run = options.run("linear", actors)
        outcome = once(run, runs.speed, run, options.seeds[0], actors, _LINEAR_WAIT)
        speed = outcome["steps_per_second"]
        yield markdown_row(actors, f"{speed:,.0f}", f"{speed * _LINEAR_WAIT / actors:.0%}")


def rllib(options: Options) -> Iterator[str]:
    """Seconds to LunarLander's goal on two seeds. Each actor has one simulator that waits 10 ms."""
    yield from _heading("trainer", "actors", "reached", "seconds", "of training", "steps", "return")
    seeds = options.seeds[:2]
    found = {
        ("Pronk", actors): _waiting_runs(options, "LunarLander", actors, _GOAL_WAIT, seeds)
        for actors in options.actors or [8, 16, 32, 64]
    }
    home = options.home.absolute()
    for algorithm in ("ppo", "appo"):
        given = _RLLIB_ACTORS, _GOAL_WAIT, _RLLIB_CAP_SECONDS
        found[f"RLlib {algorithm.upper()}", _RLLIB_ACTORS] = [
            once(options.run(algorithm, x), runs.rllib_goal, home, algorithm, x, *given)
            for x in seeds
        ]
    for (trainer, actors), each in found.items():
        figures = (
            spread(each, key) for key in ("seconds", "training_seconds", "steps", "return_mean")
        )
        yield markdown_row(trainer, actors, count(each, "reached"), *figures)
    if options.figure:
        draw_times(found, options.figure)


def computing(options: Options) -> Iterator[str]:
    """Seconds to LunarLander's goal when each step computes. It needs a CPU for each actor."""
    yield from _heading("actors", "reached", "seconds", "of training", "steps")
    for actors in options.actors or [x for x in (2, 7, 14) if x <= usable_cpus()]:
        folders = {seed: options.run("computing", actors, seed) for seed in options.seeds}
        own = [
            once(run, runs.computed_goal, run, seed, actors, CAP_SECONDS)
            for seed, run in folders.items()
        ]
        figures = (spread(own, key) for key in ("seconds", "training_seconds", "steps"))
        yield markdown_row(actors, count(own, "reached"), *figures)


def live(options: Options) -> Iterator[str]:
    """A run on a cluster that is scaled from 2 actors to 32 and then to 4, on one seed."""
    if not options.kubeconfig:
        yield "It was not run, because no --kubeconfig was given."
        return
    run = options.run("live")
    outcome = once(run, scale_live, run, options.seeds[0], options.kubeconfig, options.values)
    yield from _heading("actors", "seconds to follow the command", "seconds to follow the last pod")
    for x in outcome["changes"]:
        yield markdown_row(x["actors"], f"{x['since_command']:.0f}", f"{x['since_pods']:.0f}")
    yield f"\nIt {'reached' if outcome['reached'] else 'missed'} its goal."


def pong(options: Options) -> Iterator[str]:
    """Pong to 18 within 2M steps on three seeds, with a GPU's settings and 14 actors' lag."""
    yield from _heading("seed", "reached", "steps", "last return")
    for seed in options.seeds[:3]:
        run = options.run("pong", seed)
        x = once(run, runs.pong, run, seed, 14)
        yield markdown_row(seed, x["reached"], f"{x['steps']:,}", f"{x['return_mean']:.1f}")


PARTS = {
    x.__name__: x for x in (release, steps, waiting, longer, linear, rllib, computing, live, pong)
}


def _seeds(options: Options, actors: int) -> Sequence[int]:
    return options.seeds[:3] if actors >= _MANY_ACTORS else options.seeds


def _suite_runs(
    options: Options, task: str, actors: int, seeds: Sequence[int]
) -> dict[int, Outcome]:
    folders = {seed: options.run(task, actors, seed) for seed in seeds}
    return {seed: once(run, run_pronk, task, seed, run, actors) for seed, run in folders.items()}


def _waiting_runs(
    options: Options, task: str, actors: int, wait: float, seeds: Sequence[int]
) -> list[Outcome]:
    folders = {seed: options.run(task, actors, f"{wait * 1000:.0f}ms", seed) for seed in seeds}
    given = actors, wait, CAP_SECONDS
    return [once(run, runs.goal, run, task, seed, *given) for seed, run in folders.items()]


def _release_steps(options: Options, task: str) -> float:
    with checked_out(options.release) as tree:
        path = prepared(tree)
        folders = {seed: options.run(task, options.release, seed) for seed in options.seeds}
        old = [once(run, run_pronk, task, seed, run, None, path) for seed, run in folders.items()]
    return _median(old, "steps")


def _steps_row(task: str, actors: int, own: list[Outcome], usual: float) -> str:
    ratio = _median(own, "steps") / usual
    return markdown_row(task, actors, count(own, "reached"), spread(own, "steps"), f"{ratio:.2f}")


def _median(outcomes: list[Outcome], key: str) -> float:
    return float(median(x[key] for x in outcomes))


def _heading(*names: str) -> Iterator[str]:
    yield markdown_row(*names)
    yield "|---" * len(names) + "|"
