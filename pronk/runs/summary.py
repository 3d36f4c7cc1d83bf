"""A metrics line in a few words."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from pronk.text import one_line

INFO = "info_"
"""Goes before each of `env.metrics` in the logs."""

_PARTS = (
    ("env_steps", "{:,.0f} steps"),
    ("return_mean", "return {:,.2f}"),
    ("eval_return_mean", "evaluated {:,.2f}"),
    ("steps_per_second", "{:,.0f} steps/s"),
    ("policy_lag_mean", "lag {:.1f}"),
)


def summarize(line: Mapping[str, float | None]) -> str:
    """Leaves out the values that the line doesn't have yet."""
    parts = [form.format(line[name]) for name, form in _PARTS if line.get(name) is not None]
    return "  ".join([format_duration(line.get("seconds") or 0), *parts, *summarize_info(line)])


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


def format_duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
