import threading
from contextlib import ExitStack

import pytest

from pronk.errors import InputError
from pronk.runs.directory import RunDirectory
from tests.support.pipeline import make_config
from tests.support.processes import read_lines


def test_each_claim_is_the_next_incarnation_of_the_same_run(tmp_path):
    directory = RunDirectory(tmp_path / "new" / "run")
    with directory.claim(make_config()) as first:
        assert first.resumed is None
    with directory.claim(make_config(stop={"steps": 5})) as second:
        assert directory.holds_run()
    assert (first.number, second.number, second.run) == (1, 2, first.run)
    assert directory.config().stop.steps == 5


def test_a_second_learner_is_refused(tmp_path):
    with (
        RunDirectory(tmp_path).claim(make_config()),
        pytest.raises(InputError, match="another learner"),
        RunDirectory(tmp_path).claim(make_config()),
    ):
        pass


def test_a_learner_can_wait_for_the_one_before_to_leave(tmp_path):
    with ExitStack() as first:
        first.enter_context(RunDirectory(tmp_path).claim(make_config()))
        threading.Timer(0.3, first.close).start()
        with RunDirectory(tmp_path).claim(make_config(), wait_seconds=60) as second:
            assert second.number == 2


@pytest.mark.parametrize("name", ["config.yaml", "result.json", "metrics.jsonl", "episodes.jsonl"])
def test_a_folder_with_a_users_own_file_of_a_runs_name_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with (
        pytest.raises(InputError, match=f"has a {name} that is not a run's"),
        RunDirectory(tmp_path).claim(make_config()),
    ):
        pass
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_half_line_from_a_crash_does_not_spoil_the_log(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"a": 1}\n{"a": ')
    RunDirectory(tmp_path).append_lines("metrics", [{"a": 3}], 1)
    assert read_lines(tmp_path / "metrics.jsonl") == [{"a": 1}, {"a": 3}]
