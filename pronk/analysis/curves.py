"""Learning curves: one metric of several runs, with runs that differ only by seed grouped."""

import csv
import logging
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from pronk.data.spaces import Array
from pronk.errors import InputError, suggest
from pronk.runs.reading import is_number, is_step, read_settings, stream_metrics
from pronk.runs.summary import WIN_RATE

log = logging.getLogger(__name__)

AXES = ("env_steps", "seconds")

_POINTS = 400


class Curve(NamedTuple):
    """One run's values of a metric, with their positions on each of `AXES`."""

    run: str
    axes: Mapping[str, Array]
    values: Array


class Band(NamedTuple):
    """The mean and the range of several curves, at common positions on one axis."""

    positions: Array
    mean: Array
    low: Array
    high: Array


class _Column:
    """A compact list of numbers, eight bytes each. It holds integers until it is given a float."""

    def __init__(self) -> None:
        self._numbers: array[Any] = array("q")

    def append(self, number: float) -> None:
        try:
            self._numbers.append(number)
        except (TypeError, OverflowError):
            self._numbers = array("d", self._numbers)
            self._numbers.append(number)

    def to_array(self) -> Array:
        return np.asarray(self._numbers)


def main_metric_of(run: str) -> str:
    """Returns the key by which runs compare. In self-play, the return says nothing."""
    with suppress(InputError):  # Reading its curve names the fault.
        if read_settings(run).get("self_play.enabled"):
            return WIN_RATE
    return "return_mean"


def read_curve(run: str, metric: str) -> Curve:
    """Reads one metric of a run. The log is streamed, since it may not fit in memory."""
    # Each line repeats the latest evaluation's result, which belongs to an earlier step.
    is_evaluation = metric == "eval_return_mean"
    step_key = "eval_env_steps" if is_evaluation else "env_steps"
    columns = {key: _Column() for key in (metric, step_key, "seconds")}
    clock = {key: _Column() for key in AXES if is_evaluation}
    for line in stream_metrics(run):
        for key, column in clock.items():
            column.append(line[key])
        if is_number(line.get(metric)) and is_step(line.get(step_key)):
            for key, column in columns.items():
                column.append(line[key])
    values, steps, seconds = (columns[key].to_array() for key in (metric, step_key, "seconds"))
    if not len(values):
        hint = "" if metric in line else suggest(metric, line)
        raise InputError(f"{run} has no value of {metric!r}{hint}")
    if is_evaluation:
        steps, first = np.unique(steps, return_index=True)
        all_steps, all_seconds = (clock[key].to_array() for key in AXES)
        values, seconds = values[first], np.interp(steps, all_steps, all_seconds)
    return Curve(run, dict(zip(AXES, (steps, seconds), strict=True)), values)


def read_groups(runs: Sequence[str], metric: str) -> dict[str, list[Curve]]:
    """Reads the runs' curves, and groups the runs that differ only by seed.

    A group of one is named after its run, and a larger one after its distinguishing settings.
    """
    curves = [read_curve(run, metric) for run in runs]
    settings = [_settings_but_seed(run) for run in runs]
    members: dict[object, list[int]] = {}
    for i, own in enumerate(settings):
        members.setdefault(frozenset(own.items()) or i, []).append(i)
    keys = distinguishing_keys([own for first, *_ in members.values() if (own := settings[first])])
    groups = {}
    for first, *others in members.values():
        label = ", ".join(f"{key}={settings[first].get(key)}" for key in keys)
        name = f"{label or Path(runs[first]).parent} ({len(others) + 1} runs)"
        name = name.encode(errors="replace").decode()  # JSON can hold half a surrogate pair.
        groups[name if others else runs[first]] = [curves[i] for i in (first, *others)]
    return groups


def band(curves: Sequence[Curve], axis: str) -> Band:
    """Returns the mean and range of the curves, from the first point where all have a value.

    A run that has ended keeps its last value, so that reaching the goal early doesn't lower the
    mean.
    """
    start = max(curve.axes[axis][0] for curve in curves)
    positions = np.linspace(start, max(curve.axes[axis][-1] for curve in curves), _POINTS)
    values = np.stack([np.interp(positions, curve.axes[axis], curve.values) for curve in curves])
    return Band(positions, values.mean(0), values.min(0), values.max(0))


def write_csv(groups: Mapping[str, Iterable[Curve]], metric: str, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["group", "run", *AXES, metric])
    for name, curves in groups.items():
        for run, axes, values in curves:
            writer.writerows([name, run, *row] for row in zip(*axes.values(), values, strict=True))


def _settings_but_seed(run: str) -> dict[str, str]:
    """Returns a run's settings as text, or none if its config can't be read."""
    try:
        return {key: str(x) for key, x in read_settings(run).items() if key != "seed"}
    except InputError as error:
        log.warning("%s; %s is not grouped with other runs", error, run)
        return {}


def distinguishing_keys(settings: Sequence[Mapping[str, str]]) -> list[str]:
    """Returns a few keys that tell all `settings` apart, preferring `env.id` and `algo.name`."""

    def kinds(keys: list[str]) -> int:
        return len({tuple(own.get(key) for key in keys) for own in settings})

    chosen: list[str] = []
    for key in ["env.id", "algo.name", *(key for own in settings for key in own)]:
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen
