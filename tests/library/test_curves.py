import csv
import io

import numpy as np
import pytest

from pronk import plotting
from pronk.curves import band, read_curve, read_groups, write_csv
from pronk.errors import InputError
from pronk.runs.directory import RunDirectory
from tests.support.pipeline import make_config


def logged(path, returns, **settings):
    with (directory := RunDirectory(path)).claim(make_config(**settings)):
        lines = [
            {"env_steps": 10 * i, "seconds": i, "return_mean": x} for i, x in enumerate(returns)
        ]
        directory.append_lines("metrics", lines, 1)
    return str(path)


@pytest.fixture
def groups(tmp_path):
    runs = [
        logged(tmp_path / "a", [None, 1, 3], seed=1),
        logged(tmp_path / "_$\\odd$", [7], algo={"name": "a3c"}),
        logged(tmp_path / "b", [0, 3, 4, 9], seed=2),
    ]
    return read_groups(runs, "return_mean")


def test_seeds_make_one_band_in_which_a_finished_run_keeps_its_last_value(groups, tmp_path):
    assert list(groups) == ["algo.name=impala (2 runs)", str(tmp_path / "_$\\odd$")]
    ends = np.array(band(groups["algo.name=impala (2 runs)"], "env_steps"))[:, [0, -1]]
    assert ends.tolist() == [[10, 30], [2, 6], [1, 3], [3, 9]]


def test_the_numbers_and_the_picture_take_any_name(groups, tmp_path):
    write_csv(groups, "return_mean", text := io.StringIO())
    rows = list(csv.DictReader(text.getvalue().splitlines()))
    assert [float(row["return_mean"]) for row in rows] == [1, 3, 0, 3, 4, 9, 7]
    plotting.plot(groups, "return_mean", tmp_path / "curves.svg")
    assert "_$\\odd$" in (tmp_path / "curves.svg").read_text()
    with pytest.raises(InputError, match="not supported"):
        plotting.plot(groups, "return_mean", tmp_path / "curves.doc")


def test_a_misspelt_metric_is_named(tmp_path):
    with pytest.raises(InputError, match="did you mean 'return_mean'"):
        read_groups([logged(tmp_path, [1])], "return")


def test_an_evaluation_is_drawn_once_and_where_its_checkpoint_was(tmp_path):
    lines = [{"env_steps": 10 * i, "seconds": i} for i in range(6)]
    for line, steps, score in zip(lines[2:], (5, 5, 30, 30), (1, 1, 4, 4), strict=True):
        line |= {"eval_env_steps": steps, "eval_return_mean": score}
    with (directory := RunDirectory(tmp_path)).claim(make_config()):
        directory.append_lines("metrics", lines, 1)
    _, axes, values = read_curve(str(tmp_path), "eval_return_mean")
    assert [x.tolist() for x in (*axes.values(), values)] == [[5, 30], [0.5, 3], [1, 4]]
