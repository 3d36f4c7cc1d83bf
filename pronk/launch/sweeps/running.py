"""A sweep's loop: start the members that are waiting, note those that end, and plan the next."""

import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pronk.errors import InputError
from pronk.host.files import replacing
from pronk.launch.output import echo_to_stderr
from pronk.launch.sweeps.members import Member, Sweep
from pronk.launch.sweeps.workers import Workers
from pronk.runs.directory import RunDirectory
from pronk.runs.summary import GOALS, WIN_RATE, format_return

_POLL_SECONDS = 0.2
_FAILURES_TO_GIVE_UP = 4


class Strategy(Protocol):
    """Decides which runs a sweep makes."""

    size: int
    """The most members that could train at once."""

    def advance(self, sweep: Sweep, room: int) -> None:
        """Adds members, or changes their states. `room` is how many can run at a time."""


class Base(NamedTuple):
    """What all the members have in common."""

    what: str
    overrides: Mapping[str, Any]
    folder: Path

    def overrides_of(self, member: Member) -> dict[str, Any]:
        own = {"stop.steps": member.steps} if member.steps else {}
        weights = {"init.run_dir": str(self.inheritance_of(member))} if member.parent else {}
        return {**self.overrides, **member.settings, **own, **weights}

    def inheritance_of(self, member: Member) -> Path:
        """The folder that holds a parent's checkpoint as it was when `member` was chosen."""
        return self.folder / "parents" / f"{member.parent}-{member.inherited_steps}"


def run_sweep(sweep: Sweep, base: Base, strategy: Strategy, workers: Workers) -> None:
    """Returns once no member is waiting. The sweep is saved before each change takes effect."""
    while True:
        before = sweep.model_dump_json() if workers.running else None
        members = {member.name: member for member in sweep.members}
        for name, cause in workers.ended():
            _record_end(members[name], cause, base.folder)
            echo_to_stderr(f"{name}: {describe_member(members[name])}")
        strategy.advance(sweep, workers.jobs)
        if sweep.model_dump_json() != before:
            for member in sweep.in_state("waiting"):
                if member.parent and not (copy := base.inheritance_of(member)).exists():
                    _copy_newest_checkpoint(base.folder / member.parent, copy)
            sweep.save(base.folder)
        _check_some_can_work(sweep)

        for member in sweep.in_state("pruned"):
            if member.name in workers.running:
                workers.stop(member.name)
        waiting = [x for x in sweep.in_state("waiting") if x.name not in workers.running]
        for member in waiting[: workers.jobs - len(workers.running)]:
            run_dir = base.folder / member.name
            workers.start(member.name, base.what, base.overrides_of(member), run_dir)
        if not workers.running:
            return
        time.sleep(_POLL_SECONDS)


def describe_member(member: Member) -> str:
    if member.state == "failed":
        return f"failed: {member.cause}"
    if member.state == "pruned":
        return "stopped early, since it was behind the others"
    steps = f"{member.inherited_steps + member.env_steps:,} steps"
    if member.return_mean is None:
        return f"no episode has ended in {steps}"
    goal = ", which is the goal" * member.has_reached_goal
    return f"return {format_return(member.return_mean)} after {steps}{goal}"


def _record_end(member: Member, cause: str | None, folder: Path) -> None:
    if member.state != "waiting":
        return
    if cause or not (result := RunDirectory(folder / member.name).result()):
        member.state, member.cause = "failed", cause or "it left no result"
        return
    member.state, member.cause = "done", ""
    member.env_steps = result["env_steps"]
    member.return_mean = result.get(WIN_RATE, result["return_mean"])
    member.has_reached_goal = result["stopped_by"] in GOALS


def _copy_newest_checkpoint(run_dir: Path, copy: Path) -> None:
    """The parent goes on training, and would soon delete that checkpoint."""
    *older, _ = RunDirectory(run_dir).checkpoints.names()
    copy.parent.mkdir(exist_ok=True)
    with replacing(copy) as draft:
        shutil.copytree(run_dir, draft, ignore=shutil.ignore_patterns(*older, "*.jsonl"))


def _check_some_can_work(sweep: Sweep) -> None:
    """Raises if the first members have all failed on an unknown key, as the rest would."""
    causes = [member.cause for member in sweep.members if member.state != "waiting"]
    is_one_cause = len(causes) >= _FAILURES_TO_GIVE_UP and len({*causes}) == 1
    varies_keys = any("algo.name" in member.settings for member in sweep.members[:1])
    if is_one_cause and causes[0].startswith("unknown config key") and not varies_keys:
        raise InputError(causes[0])
