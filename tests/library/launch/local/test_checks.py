import json

import pytest

from pronk.config.run import StopConfig
from pronk.errors import InputError, RunError
from pronk.launch.local import capacity
from pronk.launch.local.new_runs import NewRun
from pronk.runs.directory import RunDirectory
from pronk.runs.ending import ending_of
from pronk.runs.summary import format_return


def test_processes_must_fit_in_memory(monkeypatch):
    monkeypatch.setattr(capacity, "usable_memory", lambda: 24 * 2**30)
    capacity.check_processes("actors.count", 32, others=1)
    with pytest.raises(InputError, match=r"actors.count=1000 needs at least 160,160 MiB.* 152 can"):
        capacity.check_processes("actors.count", 1000, others=1)


@pytest.mark.parametrize("theirs", [None, "notes.txt", "incarnations/notes.txt"])
def test_discarding_a_new_run_removes_only_what_pronk_made(tmp_path, monkeypatch, theirs):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    run = NewRun("cartpole")
    (run.path / "incarnations").mkdir(parents=True)
    for name in filter(None, ["config.yaml", ".lock", "incarnations/000001.json", theirs]):
        (run.path / name).touch()
    run.discard()
    files = [path for path in run.path.parent.rglob("*") if path.is_file()]
    assert files == ([run.path / theirs] if theirs else [])
    assert (run.path.parent.exists(), run.path.exists()) == (True, bool(theirs))


def test_a_learner_that_leaves_no_result_or_only_an_old_one_has_failed(tmp_path):
    old, run = {"env_steps": 3000, "updates": 2, "stopped_by": "steps"}, RunDirectory(tmp_path)
    with pytest.raises(RunError, match="no result in run"):
        ending_of("run", run, StopConfig(steps=9000), old)
    (tmp_path / "result.json").write_text(json.dumps(old))
    assert ending_of("run", run, StopConfig(steps=2000), old).was_finished
    with pytest.raises(RunError, match="no result in run"):
        ending_of("run", run, StopConfig(steps=9000), old)


def test_returns_of_any_size_keep_their_significant_digits():
    shown = [format_return(x) for x in (7.5e-12, -0.004, 0, 1234.5, -3e15)]
    assert shown == ["7.5e-12", "-0.004", "0.00", "1,234.50", "-3e+15"]
