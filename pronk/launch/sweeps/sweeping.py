"""`pronk sweep`: from its arguments to its closing lines."""

import shlex
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from pronk.analysis.comparing import compare_runs, format_table
from pronk.errors import InputError, RunError
from pronk.host.extras import needing_extra
from pronk.host.resources import usable_cpus
from pronk.launch.output import echo_to_stderr
from pronk.launch.sweeps.members import Sweep
from pronk.launch.sweeps.on_cluster import Remote
from pronk.launch.sweeps.running import Base, Strategy, describe_member, run_sweep
from pronk.launch.sweeps.space import Space
from pronk.launch.sweeps.strategies import Grid, Population
from pronk.launch.sweeps.workers import working_in
from pronk.runs.directory import RunDirectory

_LINES_IN_A_SEARCHED_RUN = 20
_JOBS_ON_A_CLUSTER = 4


class Plan(NamedTuple):
    """The options of `pronk sweep`."""

    space: Space
    seeds: int
    trials: int | None
    population: int | None
    rounds: int
    jobs: int | None
    remote: Remote | None = None


def sweep(base: Base, plan: Plan) -> str:
    """Runs or resumes a sweep, and returns the text that sums it up."""
    if RunDirectory(base.folder).holds_run():
        raise InputError(f"{base.folder} holds a single run; give a sweep a folder of its own")
    request: dict[str, Any] = {"WHAT": base.what, "list of settings": dict(base.overrides)}
    request["kind"] = "search" if plan.trials else "population" if plan.population else "grid"
    request["--over"] = plan.space if plan.trials or plan.population else sorted(plan.space)
    if plan.population:
        request |= {"--population": plan.population, "--rounds": plan.rounds}
    request["--cluster"] = bool(plan.remote) or None
    strategy = _strategy(base, plan)
    if plan.trials:
        every = max(1, _steps(base.overrides) // _LINES_IN_A_SEARCHED_RUN)
        base = base._replace(overrides={"metrics.every_steps": every, **base.overrides})

    # A search learns nothing from runs that all begin at once.
    useful = max(1, strategy.size // 4) if plan.trials else strategy.size
    remote = plan.remote and plan.remote._replace(resumes_members=bool(plan.population))
    jobs = plan.jobs or min(_JOBS_ON_A_CLUSTER if remote else usable_cpus(), useful)
    with working_in(base.folder, jobs, remote) as workers:
        state = Sweep.opened(base.folder, request)
        verb = "Resuming" if state.members else "Starting"
        echo_to_stderr(f"{verb} a {request['kind']} in {base.folder}, with {jobs} at a time")
        try:
            run_sweep(state, base, strategy, workers)
        except (KeyboardInterrupt, SystemExit):
            folder = shlex.quote(str(base.folder))
            echo_to_stderr(f"Stopping. To resume, give the same command with --dir {folder}")
            raise
    if remote:
        remote.end(state, base.folder)
    return _summary(state, base.folder, is_grid=isinstance(strategy, Grid))


def _strategy(base: Base, plan: Plan) -> Strategy:
    if not isinstance(seed := base.overrides.get("seed", 0), int):
        raise InputError(f"seed should be a whole number, not {seed!r}")
    if not (plan.trials or plan.population):
        return Grid(plan.space, seed, plan.seeds)
    if (plan.trials and plan.population) or plan.seeds > 1:
        raise InputError("give only one of --seeds, --trials and --population")
    if not plan.space:
        raise InputError("say what to vary, as in --over algo.lr=1e-5..1e-2")
    if fixed := {"seed", "stop.steps"} & {*plan.space}:
        raise InputError(f"a search or a population can't vary {min(fixed)}; use a grid")
    steps = _steps(base.overrides)
    if plan.population:
        return Population(plan.space, seed, plan.population, steps, plan.rounds)
    with needing_extra("search"):
        from pronk.launch.sweeps.search import Search
    return Search(plan.space, base.folder, seed, plan.trials or 0, steps)


def _steps(overrides: Mapping[str, Any]) -> int:
    steps = overrides.get("stop.steps")
    if not (isinstance(steps, int | float) and 1 <= steps < 2**63):
        raise InputError("a search or a population needs each run's steps, as stop.steps=100_000")
    return int(steps)


def _summary(state: Sweep, folder: Path, *, is_grid: bool) -> str:
    done, failed = state.in_state("done"), state.in_state("failed")
    if not done:
        raise RunError(f"no member of the sweep has finished: {failed[-1].cause}")
    if all(member.return_mean is None for member in done):
        lines = ["No member has a return to compare, since no episode ended; raise stop.steps."]
    elif is_grid:
        lines = [format_table(compare_runs([str(folder / x.name) for x in done], None))]
    else:
        best = max(done, key=attrgetter("rank"))
        settings = [f"{key}={value}" for key, value in best.settings.items() if key != "seed"]
        lines = [
            f"The best member has {shlex.join(settings)}: {describe_member(best)}",
            f"To play it: pronk eval {shlex.quote(str(folder / best.name))}",
        ]
    if failed:
        lines.append(f"{len(failed)} of {len(state.members)} members failed:")
        lines += [f"{member.name}: {member.cause}" for member in failed[:10]]
    return "\n".join(lines)
