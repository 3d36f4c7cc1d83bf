"""How a run has ended, and the lines that tell the user."""

import shlex
from typing import Any, NamedTuple

from pronk.config.run import StopConfig
from pronk.errors import RunError
from pronk.runs.directory import RunDirectory
from pronk.runs.records import Result
from pronk.runs.summary import summarize

Values = dict[str, Any]

_METRIC_OF_CONDITION = {"steps": "env_steps", "seconds": "seconds", "return_mean": "return_mean"}


class Ending(NamedTuple):
    """The outcome of a run that reached a stop condition."""

    result: Result
    """What result.json holds, with `run_dir` added."""
    stop: StopConfig
    was_finished: bool
    """The run had nothing left to do when it was started."""

    def lines(self) -> list[str]:
        result, goal = self.result, self.stop.return_mean
        condition, summary = f"stop.{result['stopped_by']}", summarize(result)
        if self.was_finished:
            lines = [
                f"Nothing left to do: the run had already reached {condition}: {summary}",
                f"To train it further, raise {condition} or turn it off.",
            ]
        elif result["updates"]:
            lines = [f"Reached {condition}: {summary}"]
        else:
            lines = [f"Stopped at {condition} with no update: {summary}"]
        problems = []
        if result["updates"]:
            lines.append(f"To play it: pronk eval {shlex.quote(result['run_dir'])}")
        else:
            problems.append("The run made no update, so it has learned nothing.")
        if goal is not None and result["stopped_by"] != "return_mean":
            problems.append(f"The goal, stop.return_mean={goal:g}, was not reached.")
        return [*lines, " ".join(problems)] if problems else lines


def ending_of(
    run_dir: str, directory: RunDirectory, stop: StopConfig, earlier: Values | None
) -> Ending:
    """Builds the outcome from the run's result, and the one from before the learner started."""
    result = directory.result()
    is_old = bool(result and earlier) and _metrics(result) == _metrics(earlier)
    if result is None or (is_old and not _meets(result, stop)):
        raise RunError(
            f"the learner exited before the run had finished, with no result in {run_dir}"
        )
    return Ending(Result({**result, "run_dir": run_dir}, str(directory)), stop, is_old)


def _metrics(result: Values | None) -> Values:
    return {key: value for key, value in (result or {}).items() if key != "stopped_by"}


def _meets(result: Values, stop: StopConfig) -> bool:
    """Whether the result's stop condition is also met under the current settings."""
    condition = result["stopped_by"]
    limit, value = getattr(stop, condition), result.get(_METRIC_OF_CONDITION[condition])
    if limit is None or value is None:
        return False
    return bool(value >= limit)
