"""`pronk compare`, on made-up runs."""

import csv
import io
import json

import numpy as np
import pytest

from pronk.analysis.comparing import bootstrap_interval, compare_runs, format_table, write_csv
from pronk.errors import InputError


def write_run(folder, seed, value, **kwargs):
    folder.mkdir()
    config = {"env": {"id": "absent:Env", "kwargs": kwargs}, "seed": seed}
    (folder / "config.yaml").write_text(json.dumps(config))
    lines = [{"env_steps": 10 * (seed + 1), "seconds": 1, "return_mean": value}]
    lines += [{"env_steps": 999, "seconds": 2, "return_mean": 1e6, "abandoned": True}]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_runs_are_grouped_by_all_but_their_seed(tmp_path, caplog):
    for seed, value in enumerate([-900, 2, 4, 6, 7]):
        write_run(tmp_path / f"a{seed}", seed, value, map="a,\nb")
    write_run(tmp_path / "b", 0, 50, map="c")
    write_run(tmp_path / "empty", 1, None, map="c")
    (tmp_path / "b/result.json").write_text('{"stopped_by": "return_mean"}')
    single, many = rows = compare_runs([str(tmp_path), f"{tmp_path}/a0/"], "return_mean")
    assert (single.iqm, single.iqm_interval, single.reached_goal) == (50, None, 1)
    assert (many.iqm, many.env_steps, many.finished) == (4, 30, 0)
    assert many.settings == {"env.kwargs": {"map": "a,\nb"}}
    assert many.iqm_interval[0] < 4 < many.iqm_interval[1] <= 7
    assert "empty has no value" in caplog.text
    assert "5 (5 unfinished)" in format_table(rows).splitlines()[2]
    write_csv(rows, text := io.StringIO())
    read = [*csv.DictReader(io.StringIO(text.getvalue()))][1]
    assert (json.loads(read["env.kwargs"]), read["iqm"]) == ({"map": "a,\nb"}, "4.0")


def test_the_interval_covers_the_truth_about_as_often_as_it_says():
    samples = np.random.default_rng(1).normal(3, 1, (100, 20))
    assert 88 <= sum(low < 3 < high for low, high in map(bootstrap_interval, samples)) <= 99


@pytest.mark.parametrize(("name", "words"), [("absent", "no run or folder"), ("", "no runs in")])
def test_a_path_without_runs_is_named(tmp_path, name, words):
    with pytest.raises(InputError, match=words):
        compare_runs([str(tmp_path / name)], "return_mean")
