"""A metrics line in a few words."""

from collections.abc import Mapping

_PARTS = (
    ("env_steps", "{:,.0f} steps"),
    ("return_mean", "return {:,.2f}"),
    ("steps_per_second", "{:,.0f} steps/s"),
    ("policy_lag_mean", "lag {:.1f}"),
)


def summarize(line: Mapping[str, float | None]) -> str:
    """Leaves out the values that the line doesn't have yet."""
    parts = [form.format(line[name]) for name, form in _PARTS if line.get(name) is not None]
    return "  ".join([format_duration(line.get("seconds") or 0), *parts])


def format_duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
