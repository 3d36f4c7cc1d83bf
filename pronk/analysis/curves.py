"""Learning curves: one metric of several runs, with those that differ only by seed as one."""

import csv
import logging
from array import array
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from pronk.data.spaces import Array
from pronk.errors import InputError, suggest
from pronk.runs.reading import is_number, is_step, read_settings, stream_metrics
from pronk.runs.storage import open_storage

log = logging.getLogger(__name__)

AXES = ("env_steps", "seconds")

_POINTS = 400


class Curve(NamedTuple):
    """One run's values of a metric, and where it had them on each of `AXES`."""

    run: str
    axes: Mapping[str, Array]
    values: Array


class Band(NamedTuple):
    """Several curves on one axis."""

    places: Array
    mean: Array
    low: Array
    high: Array


class _Column:
    """Numbers at eight bytes each. Whole ones stay integers."""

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


def read_curve(run: str, metric: str) -> Curve:
    """Streams the log, and keeps only the numbers that the curve needs."""
    is_evaluation = metric == "eval_return_mean"  # Lines repeat it, and it is of an earlier step.
    step_key = "eval_env_steps" if is_evaluation else "env_steps"
    columns = {key: _Column() for key in (metric, step_key, "seconds")}
    clock = {key: _Column() for key in AXES if is_evaluation}
    for line in stream_metrics(open_storage(run)):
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
    """Each group is named by its one run, or else by the settings that tell it from the others."""
    curves = [read_curve(run, metric) for run in runs]
    settings = [_settings_but_seed(run) for run in runs]
    members: dict[object, list[int]] = {}
    for i, own in enumerate(settings):
        members.setdefault(frozenset(own.items()) or i, []).append(i)
    keys = _telling_keys([own for first, *_ in members.values() if (own := settings[first])])
    groups = {}
    for first, *others in members.values():
        told = ", ".join(f"{key}={settings[first].get(key)}" for key in keys)
        name = f"{told or Path(runs[first]).parent} ({len(others) + 1} runs)"
        name = name.encode(errors="replace").decode()  # JSON can hold half a surrogate pair.
        groups[name if others else runs[first]] = [curves[i] for i in (first, *others)]
    return groups


def band(curves: Sequence[Curve], axis: str) -> Band:
    """A run that has ended keeps its last value, so that reaching its goal doesn't count against
    it. The band starts where all have a value."""
    start = max(curve.axes[axis][0] for curve in curves)
    places = np.linspace(start, max(curve.axes[axis][-1] for curve in curves), _POINTS)
    values = np.stack([np.interp(places, curve.axes[axis], curve.values) for curve in curves])
    return Band(places, values.mean(0), values.min(0), values.max(0))


def write_csv(groups: Mapping[str, Iterable[Curve]], metric: str, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["group", "run", *AXES, metric])
    for name, curves in groups.items():
        for run, axes, values in curves:
            writer.writerows([name, run, *row] for row in zip(*axes.values(), values, strict=True))


def _settings_but_seed(run: str) -> dict[str, str]:
    """Each as text. There are none if the config can't be read, which leaves the run ungrouped."""
    try:
        return {key: str(x) for key, x in read_settings(open_storage(run)).items() if key != "seed"}
    except InputError as error:
        log.warning("%s; %s is not grouped with other runs", error, run)
        return {}


def _telling_keys(settings: Sequence[Mapping[str, str]]) -> list[str]:
    """Few keys whose values tell all `settings` apart, the task's and the algorithm's first."""

    def kinds(keys: list[str]) -> int:
        return len({tuple(own.get(key) for key in keys) for own in settings})

    chosen: list[str] = []
    for key in ["env.id", "algo.name", *(key for own in settings for key in own)]:
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen
