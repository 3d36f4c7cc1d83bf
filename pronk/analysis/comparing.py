"""The table of `pronk compare`: final results, summed up over seeds (Agarwal et al. 2021)."""

import csv
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple, TextIO

import numpy as np

from pronk.analysis.curves import distinguishing_keys, main_metric_of, read_curve
from pronk.data.spaces import Array
from pronk.errors import InputError
from pronk.runs.directory import RunDirectory
from pronk.runs.reading import read_settings
from pronk.runs.summary import GOALS, format_duration, format_return
from pronk.text import one_line

log = logging.getLogger(__name__)

_RESAMPLES = 10_000
_MAX_SETTINGS_SHOWN = 6


class Row(NamedTuple):
    """The runs that differ only by seed."""

    settings: dict[str, Any]
    """The settings in which they differ from another row's."""
    metric: str
    iqm: float
    """The mean of their last values of the metric, without the highest and lowest quarters."""
    iqm_interval: list[float] | None
    """Its 95% confidence interval, or None for a single run."""
    mean: float
    values: list[float]
    runs: list[str]
    finished: int
    """How many have reached a stop condition."""
    reached_goal: int
    env_steps: float
    """The median over the runs, as for `seconds`."""
    seconds: float


class _Outcome(NamedTuple):
    run: str
    settings: dict[str, Any]
    value: float
    env_steps: float
    seconds: float
    stopped_by: object


def compare_runs(paths: Sequence[str], metric: str | None) -> list[Row]:
    """Returns the rows, from the highest value to the lowest. It imports nothing a run names."""
    metric = metric or main_metric_of(next(_runs(paths), "."))
    groups: dict[str, list[_Outcome]] = {}
    for outcome in _outcomes(paths, metric):
        groups.setdefault(_text(sorted(outcome.settings.items())), []).append(outcome)
    each = [group[0].settings for group in groups.values()]
    keys = dict.fromkeys(key for settings in each for key in settings)
    differing = [key for key in keys if len({_text(x.get(key)) for x in each}) > 1]
    rows = [_row(group, differing, metric) for group in groups.values()]
    return sorted(rows, key=lambda row: -row.iqm)


def interquartile_mean(values: Array) -> Array:
    """Returns the mean along the last axis, without a quarter (rounded down) at each end."""
    count = values.shape[-1]
    return np.asarray(np.sort(values)[..., count // 4 : count - count // 4].mean(-1))


def bootstrap_interval(values: Array) -> list[float] | None:
    """Returns the percentile bootstrap's 95% interval for the interquartile mean."""
    if len(values) < 2:
        return None
    resampled = np.random.default_rng(0).choice(np.sort(values), (_RESAMPLES, len(values)))
    return [float(x) for x in np.percentile(interquartile_mean(resampled), [2.5, 97.5])]


def format_table(rows: Sequence[Row]) -> str:
    keys = [*rows[0].settings]
    if len(keys) > _MAX_SETTINGS_SHOWN:
        keys = distinguishing_keys([{k: _text(x) for k, x in r.settings.items()} for r in rows])
    table = [[*keys, "runs", f"{rows[0].metric} (IQM)", "95% interval", "at goal", "steps", "time"]]
    for row in rows:
        unfinished = len(row.runs) - row.finished
        table.append(
            [
                *(_text(row.settings[key]) for key in keys),
                f"{len(row.runs)}{f' ({unfinished} unfinished)' * bool(unfinished)}",
                format_return(row.iqm),
                " to ".join(map(format_return, row.iqm_interval or ())) or "-",
                str(row.reached_goal),
                f"{row.env_steps:,.0f}",
                format_duration(row.seconds),
            ]
        )
    table = [[*map(one_line, cells)] for cells in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)


def write_csv(rows: Sequence[Row], file: TextIO) -> None:
    writer, figures = csv.writer(file, lineterminator="\n"), Row._fields[-4:]
    writer.writerow([*rows[0].settings, "runs", "iqm", "iqm_low", "iqm_high", "mean", *figures])
    for row in rows:
        estimates = [row.iqm, *(row.iqm_interval or ("", "")), row.mean]
        writer.writerow([*map(_text, row.settings.values()), len(row.runs), *estimates, *row[-4:]])


def _row(group: Sequence[_Outcome], keys: Sequence[str], metric: str) -> Row:
    values = [outcome.value for outcome in group]
    return Row(
        settings={key: group[0].settings.get(key) for key in keys},
        metric=metric,
        iqm=float(interquartile_mean(np.array(values))),
        iqm_interval=bootstrap_interval(np.array(values)),
        mean=fmean(values),
        values=values,
        runs=[outcome.run for outcome in group],
        finished=sum(outcome.stopped_by is not None for outcome in group),
        reached_goal=sum(outcome.stopped_by in GOALS for outcome in group),
        env_steps=median(outcome.env_steps for outcome in group),
        seconds=median(outcome.seconds for outcome in group),
    )


def _outcomes(paths: Iterable[str], metric: str) -> list[_Outcome]:
    """A run with no value, such as one that failed at once, is left out with a warning."""
    outcomes, errors = [], []
    for run in {x if "://" in x else Path(x).resolve(): x for x in _runs(paths)}.values():
        try:
            _, axes, values = read_curve(run, metric)
            settings = read_settings(run)
            result = RunDirectory(run).result() or {}
        except InputError as error:
            errors.append(error)
            continue
        del settings["seed"]
        last = (x[-1].item() for x in (values, axes["env_steps"], axes["seconds"]))
        outcomes.append(_Outcome(run, settings, *last, result.get("stopped_by")))  # type: ignore[call-arg]
    if not outcomes:
        raise errors[0] if errors else InputError("give run directories, or a folder of them")
    for cause in errors:
        log.warning("%s, so it is left out", cause)
    return outcomes


def _runs(paths: Iterable[str]) -> Iterator[str]:
    """Yields each path that is a run, and the runs in each that is a folder of them."""
    for path in paths:
        if not Path(path).is_dir() or (Path(path) / "config.yaml").exists():
            if "://" not in path and not Path(path).exists():
                raise InputError(f"there is no run or folder {path}")
            if not Path(path).is_file():  # A pattern like sweep/* matches the sweep's files too.
                yield path
        elif inner := sorted(Path(path).glob("*/config.yaml")):
            yield from (str(file.parent) for file in inner)
        else:
            raise InputError(f"there are no runs in {path}")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
