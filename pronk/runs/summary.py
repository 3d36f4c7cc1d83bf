"""Formats a metrics line as a short summary."""

import math
from collections.abc import Callable, Iterable, Mapping
from statistics import fmean
from typing import Any

from pronk.text import one_line

INFO = "info_"
"""The prefix of each `env.metrics` key in the logs."""
SUCCESS_RATE = "success_rate"
GAP = "eval_gap"
HELD_OUT_ACCURACY = "held_out_accuracy"
HELD_OUT_ERROR = "held_out_action_error"
CHECKING = "checking_goal"
RATING, WIN_RATE = "rating", "win_rate"
GOALS = "return_mean", WIN_RATE
"""The values of `stopped_by` that mean success."""
TASK_KEYS = "return_mean", SUCCESS_RATE
"""The keys that a run with several tasks also logs for each task."""
_MAX_TASKS_SHOWN = 4


def of_task(key: str, task: str) -> str:
    return f"{key}/{task}"


def format_return(value: float) -> str:
    """Formats with two decimals, or with three significant digits if tiny or huge."""
    return f"{value:,.2f}" if value == 0 or 0.1 <= abs(value) < 1e9 else f"{value:.3g}"


_PARTS: tuple[tuple[str, Callable[[float], str]], ...] = (
    ("env_steps", "{:,.0f} steps".format),
    ("return_mean", lambda value: f"return {format_return(value)}"),
    (SUCCESS_RATE, "success rate {:.0%}".format),
    (RATING, "rating {:,.0f}".format),
    (WIN_RATE, "win rate {:.0%}".format),
    ("eval_return_mean", lambda value: f"evaluated {format_return(value)}"),
    (GAP, lambda x: f"({format_return(abs(x))} {'below' if x < 0 else 'above'} training)"),
    ("eval_cut_episodes", lambda count: f"({count:.0f} cut off)" if count else ""),
    (HELD_OUT_ACCURACY, "held-out accuracy {:.1%}".format),
    (HELD_OUT_ERROR, "held-out action error {:.3g}".format),
    (CHECKING, lambda _: "paused to check the goal on new episodes"),
    ("steps_per_second", lambda x: f"{x:.2g} steps/s" if x < 10 else f"{x:,.0f} steps/s"),
    ("policy_lag_mean", "lag {:.1f}".format),
)
_VITALS = (
    ("entropy", "entropy {:.3g}"),
    ("epsilon", "epsilon {:.2g}"),
    ("kl", "KL {:.2g}"),
    ("explained_variance", "explained variance {:.2f}"),
)


def summarize(line: Mapping[str, float | None]) -> str:
    """Returns a one-line summary, leaving out the values that the line doesn't have yet."""
    if line.get(CHECKING):
        line = {**line, "steps_per_second": None}
    parts = [form(value) for name, form in _PARTS if (value := line.get(name)) is not None]
    if len(tasks := summarize_tasks(line)) <= _MAX_TASKS_SHOWN:
        parts += tasks
    parts = [format_duration(line.get("seconds") or 0), *parts, *summarize_info(line)]
    return "  ".join(filter(None, parts))


def summarize_tasks(line: Mapping[str, Any]) -> list[str]:
    """Returns the return of each task, or of each policy if there are several."""
    policies = summarize_group(line, "policy_return_mean")
    return policies if len(policies) > 1 else summarize_group(line, "return_mean")


def summarize_group(line: Mapping[str, Any], group: str) -> list[str]:
    prefix = of_task(group, "")
    return [
        f"{one_line(key.removeprefix(prefix))}: {format_return(value)}"
        for key, value in sorted(line.items())
        if key.startswith(prefix) and value is not None
    ]


def summarize_info(line: Mapping[str, Any]) -> list[str]:
    values = {key: x for key, x in sorted(line.items()) if key.startswith(INFO) and x is not None}
    return [f"{one_line(key.removeprefix(INFO))} {value:.4g}" for key, value in values.items()]


def mean_info(episodes: Mapping[str, Iterable[float | None]]) -> dict[str, float | None]:
    """For each of `env.metrics`, the mean over those episodes that have a value for it."""
    means: dict[str, float | None] = {}
    for key, values in episodes.items():
        given = [x for x in values if x is not None and not math.isnan(x)]
        means[INFO + key] = fmean(given) if given else None
    return means


def describe_stop(stopped_by: str) -> str:
    return "a callback's stop" if stopped_by == "callback" else f"stop.{stopped_by}"


def summarize_vitals(line: Mapping[str, float | None]) -> str:
    """Returns the statistics that show whether the updates are healthy."""
    return "  ".join(form.format(x) for key, form in _VITALS if (x := line.get(key)) is not None)


def format_duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
