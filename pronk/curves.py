"""Learning curves: one metric of several runs, with those that differ only by seed as one."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from pronk.config.checking import settings_by_key
from pronk.errors import InputError, suggest
from pronk.runs.directory import RunDirectory
from pronk.spaces import Array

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


def read_curve(run: str, metric: str) -> Curve:
    lines = RunDirectory(run).lasting_metrics()
    given = [line for line in lines if line.get(metric) is not None]
    if not given:
        hint = "" if metric in lines[-1] else suggest(metric, lines[-1])
        raise InputError(f"{run} has no value of {metric!r}{hint}")
    values, *axes = (np.array([line[key] for line in given]) for key in (metric, *AXES))
    if metric == "eval_return_mean":  # Lines repeat it, and it is of an earlier checkpoint.
        steps, first = np.unique([line["eval_env_steps"] for line in given], return_index=True)
        all_steps, all_seconds = ([line[key] for line in lines] for key in AXES)
        values, axes = values[first], [steps, np.interp(steps, all_steps, all_seconds)]
    return Curve(run, dict(zip(AXES, axes, strict=True)), values)


def read_groups(runs: Sequence[str], metric: str) -> dict[str, list[Curve]]:
    """Each group is named by its one run, or else by the settings that tell it from the others."""
    curves = [read_curve(run, metric) for run in runs]
    settings = [settings_by_key(RunDirectory(run).config()) | {"seed": None} for run in runs]
    members: dict[str, list[int]] = {}
    for i, own in enumerate(settings):
        members.setdefault(repr(own), []).append(i)
    keys = _telling_keys([settings[group[0]] for group in members.values()])
    groups = {}
    for first, *others in members.values():
        told = ", ".join(f"{key}={settings[first].get(key)}" for key in keys)
        name = f"{told or Path(runs[first]).parent} ({len(others) + 1} runs)"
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


def _telling_keys(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Few keys whose values tell all `settings` apart, the task's and the algorithm's first."""

    def kinds(keys: list[str]) -> int:
        return len({repr([own.get(key) for key in keys]) for own in settings})

    chosen: list[str] = []
    for key in ["env.id", "algo.name", *(key for own in settings for key in own)]:
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen
