import csv
import io
import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pronk.analysis import plotting
from pronk.analysis.curves import band, read_curve, read_groups, write_csv
from pronk.config.layers import merged
from pronk.config.yaml_text import format_yaml, parse_yaml
from pronk.errors import InputError
from pronk.runs.directory import RunDirectory
from pronk.runs.tensorboard import convert
from tests.support.pipeline import make_config
from tests.support.processes import pronk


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


def scalars(folder):
    return [x.value for x in EventAccumulator(str(folder)).Reload().Scalars("return_mean")]


def test_plotting_imports_nothing_that_a_run_names(tmp_path, monkeypatch):
    (tmp_path / "named.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    runs = [logged(tmp_path / name, [1, 2]) for name in "abc"]
    for seed, module in enumerate(["named", "named", "absent"]):
        config = {"env": {"id": f"{module}:Env"}, "algo": {"name": f"{module}:Algo"}, "seed": seed}
        Path(runs[seed], "config.yaml").write_text(json.dumps(config))
    assert "env.id=named:Env (2 runs)" in pronk("plot", *runs, "--csv").stdout
    for option in ("--output", "--tensorboard"):
        assert pronk("plot", *runs, option, tmp_path / f"{option}.png").returncode == 0
    assert not (tmp_path / "imported").exists()


def test_a_released_run_groups_with_a_new_one_of_another_seed(tmp_path):
    old = Path(__file__).parents[2] / "compatibility/format-1"
    for name, change in {"seed": {"seed": 1}, "other": {"algo.drop_lag": 7}}.items():
        shutil.copytree(old, tmp_path / name)
        config = merged(RunDirectory(old).config().model_dump(mode="json"), change)
        (tmp_path / name / "config.yaml").write_text(format_yaml(config))
    assert "drop_lag" not in parse_yaml((old / "config.yaml").read_text(), "old")["algo"]
    groups = read_groups([str(x) for x in (old, tmp_path / "seed", tmp_path / "other")], "entropy")
    assert [len(curves) for curves in groups.values()] == [2, 1]


@pytest.mark.parametrize(
    "config",
    [
        "[1]",
        "[" * 100_000,
        "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)),
    ],
    ids=["list", "nested", "aliases"],
)
def test_runs_with_unreadable_configs_are_drawn_apart(tmp_path, caplog, config):
    runs = [logged(tmp_path / name, [1]) for name in "ab"]
    for run in runs:
        Path(run, "config.yaml").write_text(config)
    assert list(read_groups(runs, "return_mean")) == runs
    assert "not grouped" in caplog.text


def test_bad_lines_are_left_out(tmp_path):
    good = {"env_steps": 20, "seconds": 2, "return_mean": 3}
    wrong = ["1", [1], {}, True, 10**400, float("nan"), float("inf")]
    lines = [json.dumps(good | {key: value}) for key in good for value in wrong]
    lines += ["[" * 100_000, "\0" * 99, "[]", "{", "{}", " " * 2**21 + json.dumps(good)]
    run = logged(tmp_path / "run", [1, 2])
    with Path(run, "metrics.jsonl").open("a") as file:
        print(*lines, json.dumps(good | {"\ud800": 1}), sep="\n", file=file)
    assert read_curve(run, "return_mean").values.tolist() == [1, 2, 3]
    assert scalars(*convert([run], tmp_path / "events")) == [1, 2, 3]


def test_a_curve_takes_far_less_memory_than_its_log(tmp_path):
    line = {"env_steps": 1, "seconds": 0.5} | {f"metric_{i}": 1 / 3 for i in range(30)}
    size = (tmp_path / "metrics.jsonl").write_text((json.dumps(line) + "\n") * 10_000)
    tracemalloc.start()
    try:
        assert len(read_curve(str(tmp_path), "metric_0").values) == 10_000
        assert tracemalloc.get_traced_memory()[1] < size / 10
    finally:
        tracemalloc.stop()


def test_runs_with_similar_names_keep_their_own_event_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [logged("a/b", [1]), logged("a-b", [2])]
    folders = [next(convert([run], Path("events"))) for run in (*runs, "a/b/")]
    assert [folder.name for folder in folders] == ["a-b", "a-b-2", "a-b"]
    assert [scalars(folder) for folder in folders] == [[1], [2], [1]]
