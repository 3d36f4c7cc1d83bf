"""How a run is to end and how it has ended, and the lines that tell the user."""

import shlex
from typing import Any, NamedTuple

from pronk.config.dataset import NO_ENV
from pronk.config.remote import REMOTE
from pronk.config.run import OVERALL, StopConfig
from pronk.data.nesting import unprefixed
from pronk.errors import RunError
from pronk.runs.directory import RunDirectory
from pronk.runs.records import Result
from pronk.runs.summary import GOALS, INFO, RATING, describe_stop, format_return, of_task, summarize

Values = dict[str, Any]


class Ending(NamedTuple):
    """The outcome of a run that reached a stop condition."""

    result: Result
    """What result.json holds, with `run_dir` added."""
    stop: StopConfig
    was_finished: bool
    """The run had nothing left to do when it was started."""
    better_score: float | None = None
    """The best checkpoint's score, if that is not the newest checkpoint."""
    breaks_constraints: bool = False
    """The run has constraints, and no checkpoint is known to keep to them."""
    has_env: bool = True
    is_remote: bool = False

    def lines(self, before_playing: str = "") -> list[str]:
        """`before_playing` is a command that must come before `pronk eval`."""
        result = self.result
        # The last interval may have been spent in a check, and then has no speed to show.
        summary = summarize({**result, "steps_per_second": result.get("steps_per_second") or None})
        condition = describe_stop(result["stopped_by"])
        if self.was_finished:
            lines = [
                f"Nothing left to do: the run had already reached {condition}: {summary}",
                f"To train it further, raise {condition} or turn it off.",
            ]
        elif result["updates"]:
            lines = [f"Reached {condition}: {summary}"]
        else:
            lines = [f"Stopped at {condition} with no update: {summary}"]
        lines, problems = lines + self._check_lines(), []
        if result["updates"]:
            lines += self._checkpoint_lines(before_playing)
        else:
            problems.append("The run made no update, so it has learned nothing.")
        if self.breaks_constraints:
            problems.append("No checkpoint is known to keep to the constraints.")
        if self.stop.goals and result["stopped_by"] not in GOALS:
            problems.append(f"The goal, {_describe_goals(self.stop)}, was not reached.")
        return [*lines, " ".join(problems)] if problems else lines

    def _check_lines(self) -> list[str]:
        result, checked = self.result, self.result.get(f"checked_{self.stop.goal_key}")
        is_reached = result["stopped_by"] in GOALS
        if checked is None or (is_reached and result["checked_env_steps"] != result["env_steps"]):
            return ["The saved policy has not been checked against the goal."] * is_reached
        costs = unprefixed(f"checked_{INFO}", result).items()
        score = format_return(checked) + "".join(f" at a {key} of {x:.4g}" for key, x in costs)
        if self.stop.goal is not None and checked < self.stop.goal:
            return [f"On new episodes, the policy last scored {score}, which is below the goal."]
        if is_reached:
            kind = "return" if self.stop.win_rate is None else "win rate"
            return [f"The saved policy confirms it, with a {kind} of {score} on new episodes."]
        if not self.stop.goals:
            return []
        return [f"On new episodes, the policy last scored {score}, too little to confirm the goal."]

    def _checkpoint_lines(self, before: str) -> list[str]:
        player = "serve" if self.is_remote else "eval"
        commands = filter(None, [before, f"pronk {player} {shlex.quote(self.result['run_dir'])}"])
        command = f"To play it: {' && '.join(commands)}"
        if not self.has_env:
            unknown = "The policy's return is unknown, because the run has no environment."
            return [unknown, f"{command} env.id=ENV_ID"]
        if self.better_score is None:
            return [command]
        kind = "return"
        if RATING in self.result:
            kind = "rating" if self.stop.win_rate is None else "win rate"
        return [
            f"The best checkpoint, with a {kind} of {format_return(self.better_score)}, is an "
            "earlier one.",
            f"{command} --checkpoint best",
        ]


def _describe_goals(stop: StopConfig) -> str:
    keys = {name: f"task_returns.{name}" for name in stop.task_returns} | {OVERALL: stop.goal_key}
    return " and ".join(f"stop.{keys[name]}={goal:g}" for name, goal in stop.goals.items())


def describe_recipe(recipe: str, stop: StopConfig) -> str:
    ends = [
        form.format(limit)
        for limit, form in (
            (stop.return_mean, "a mean return of {:g}"),
            (stop.task_returns or None, "the tasks' goals"),
            (stop.win_rate, "a win rate of {:g}"),
            (stop.plateau_steps, "a plateau of {:,} steps"),
            (stop.steps, "{:,} steps"),
            (stop.seconds, "{:g} seconds"),
        )
        if limit is not None
    ]
    return f"The recipe is {recipe}" + (f"; it stops at {', or '.join(ends)}" if ends else "")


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
    name, score = directory.checkpoints.best() or ("", None)
    is_newest = result["stopped_by"] in GOALS or [name] == directory.checkpoints.names()[-1:]
    outcome = Result({**result, "run_dir": run_dir}, str(directory))
    settings = directory.checkpoints.newest_settings()
    breaks_constraints = score is None and bool(settings.get("constraints"))
    env_id = settings.get("env", {}).get("id")
    better_score = None if is_newest else score
    kind = {"has_env": env_id != NO_ENV, "is_remote": env_id == REMOTE}
    return Ending(outcome, stop, is_old, better_score, breaks_constraints, **kind)


def _metrics(result: Values | None) -> Values:
    return {key: value for key, value in (result or {}).items() if key != "stopped_by"}


def _meets(result: Values, stop: StopConfig) -> bool:
    """Whether the result's stop condition is also met under the current settings."""
    condition = result["stopped_by"]
    # A run that is scored by its evaluations may have reached a goal that training hasn't.
    if condition in GOALS and (evaluated := result.get(f"eval_{condition}")) is not None:
        result = {**result, condition: max(evaluated, result.get(condition) or evaluated)}
    if condition in GOALS and stop.task_returns:
        keys = {name: of_task(condition, name) if name else condition for name in stop.goals}
        return all(result[keys[name]] >= goal for name, goal in stop.goals.items())
    limit = getattr(stop, condition, None)
    value = result.get("env_steps" if condition == "steps" else condition)
    if limit is None or value is None:
        return False
    return bool(value >= limit)
