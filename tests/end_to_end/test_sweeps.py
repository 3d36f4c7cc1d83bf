"""`pronk sweep`, with real members."""

import json

import pytest

from pronk.runs.directory import RunDirectory
from tests.support.processes import pronk, read_lines, wait_for
from tests.support.steered import name_of

pytestmark = pytest.mark.slow
MATCH = "discrete", f"env.id={name_of('Match')}", "algo.batch_steps=256", "algo.lr=1e-7"


def members(folder):
    return json.loads((folder / "sweep.json").read_text())["members"]


def test_a_grid_survives_a_broken_member_and_resumes_after_a_kill(tmp_path, processes):
    folder = tmp_path / "sweep"
    arguments = "sweep", *MATCH, "stop.steps=60_000", "--over=env.kwargs.is_broken=true,false"
    arguments += "--seeds=2", f"--dir={folder}", "--jobs=2"
    first = processes.start("pronk", *arguments)
    wait_for(lambda: [*folder.glob("001*/checkpoints/*/manifest.json")])
    first.kill()
    done = pronk(*arguments)
    assert done.returncode == 0, done.stderr
    assert "2 of 4 members failed" in done.stdout
    assert "this member is broken" in done.stdout
    assert [x["state"] for x in members(folder)] == ["failed", "done"] * 2
    lines = read_lines(folder / members(folder)[1]["name"] / "metrics.jsonl")
    assert not any(line.get("abandoned") for line in lines)
    (row,) = json.loads(pronk("compare", folder, "--json").stdout)
    assert (len(row["runs"]), row["finished"]) == (2, 2)
    other = pronk(*arguments, "algo.gamma=0.5")
    assert (other.returncode, "use another --dir" in other.stderr) == (2, True)


def test_a_search_rescues_a_rate_that_is_far_too_low(tmp_path):
    options = "--over=algo.lr=1e-7..1e-2", "--trials=6", "--jobs=2", f"--dir={tmp_path}"
    done = pronk("sweep", *MATCH, "stop.steps=20_000", "metrics.return_window=500", *options)
    assert done.returncode == 0, done.stderr
    best = max(members(tmp_path), key=lambda x: x["return_mean"] or 0)
    assert best["return_mean"] > 0.45  # Random play gets 0.25.
    assert f"pronk eval {tmp_path / best['name']}" in done.stdout.replace("'", "")


def test_a_population_passes_the_best_weights_on(tmp_path):
    options = "--over=algo.lr=1e-8..1e-1", "--population=2", "--rounds=2", f"--dir={tmp_path}"
    done = pronk("sweep", *MATCH, "stop.steps=30_000", *options)
    assert done.returncode == 0, done.stderr
    slow, fast = sorted(members(tmp_path)[:2], key=lambda x: x["settings"]["algo.lr"])
    child = members(tmp_path)[2]
    assert (slow["state"], child["parent"]) == ("replaced", fast["name"])
    inherited = RunDirectory(RunDirectory(tmp_path / child["name"]).config().init.run_dir)
    assert inherited.checkpoints.load().progress.env_steps == child["inherited_steps"]
    assert slow["return_mean"] < 0.5
    assert read_lines(tmp_path / child["name"] / "metrics.jsonl")[0]["return_mean"] > 0.6
    assert fast["env_steps"] >= 30_000 > child["env_steps"]
