"""Which checkpoint a learner starts from, and what becomes of the rest."""

import shutil

import pytest

from pronk.errors import InputError
from pronk.runs.directory import RunDirectory
from tests.support.pipeline import Pipeline, checkpoint_of, make_config

CONFIG = make_config()


@pytest.fixture(scope="module")
def trainer():
    return Pipeline(CONFIG).trainer


@pytest.fixture
def live(trainer):
    def live(location, steps, resume_from="", unsaved=()):
        """Runs an incarnation that logs and saves at each of `steps`. Returns its first step."""
        with (directory := RunDirectory(location)).claim(CONFIG, 0, resume_from) as incarnation:
            directory.begin(incarnation)
            kept = incarnation.resumed.progress.model_dump() if incarnation.resumed else {}
            for step in (*steps, *unsaved):
                line = {
                    "env_steps": step,
                    "incarnation": incarnation.number,
                    "filler": "x" * 60_000,
                }
                directory.append_lines("metrics", [line], incarnation.number)
                if step in steps:
                    progress = {**kept, "env_steps": step, "score": -abs(step - 20)}
                    directory.checkpoints.save(
                        checkpoint_of(trainer, CONFIG, **progress), incarnation.number
                    )
            return incarnation.resumed and incarnation.resumed.progress.env_steps

    return live


def logged(location):
    """With abandoned lines' steps as negative."""
    lines = RunDirectory(location).read_lines("metrics")
    return [-x["env_steps"] if x.get("abandoned") else x["env_steps"] for x in lines]


@pytest.mark.parametrize("prefix", ["", "memory:/"])
def test_a_rewind_happens_once_lasts_and_marks_what_it_abandons(tmp_path, live, prefix):
    run = f"{prefix}{tmp_path}"
    live(run, [10, 20, 30, 40], unsaved=[50])
    assert live(run, [], "best") == 20
    assert live(run, [21], "best", unsaved=[22]) == 20  # Though it had saved nothing of its own.
    assert live(run, [23], "best") == 21
    assert logged(run) == [10, 20, -30, -40, -50, 21, -22, 23]
    assert live(run, [11], "000001-00000001") == 10
    assert live(run, [12], "000001-00000001#2") == 10
    assert live(run, []) == 12
    assert live(run, [], "best") == 12  # As after a rollback of the chart.
    assert [steps for steps in logged(run) if steps > 0] == [10, 12]
    assert live(run, [], "000001-00000004") == 40
    assert [steps for steps in logged(run) if steps > 0] == [10, 20, 30, 40]


def test_a_rewind_to_nothing_changes_nothing(tmp_path, live):
    with pytest.raises(InputError, match="no checkpoint in"):
        live(tmp_path, [], "best")
    live(tmp_path, [10], unsaved=[11])
    with pytest.raises(InputError, match="did you mean 'best'"):
        live(tmp_path, [], "bets")
    assert logged(tmp_path) == [10, 11]


def test_a_damaged_checkpoint_is_set_aside_and_takes_no_good_ones_place(tmp_path, live, caplog):
    live(tmp_path, [5, 10, 20])
    (damaged := tmp_path / "checkpoints/000001-00000003/training.safetensors").write_bytes(b"")
    assert live(tmp_path, [7]) == 10
    assert "000001-00000003" in caplog.text
    (checkpoints := RunDirectory(tmp_path).checkpoints).prune(keep=2)
    assert checkpoints.names() == ["000001-00000002", "000002-00000001"]
    assert "doesn't match its checksum" in damaged.with_name("damaged.txt").read_text()


@pytest.mark.parametrize(
    ("lost", "message"),
    [("*/*.safetensors", "is damaged"), ("*/manifest.json", "none is left whole")],
)
def test_a_run_never_starts_afresh_over_its_checkpoints(tmp_path, live, lost, message):
    live(tmp_path, [10, 20])
    for path in (tmp_path / "checkpoints").glob(lost):
        path.unlink()
    for _ in range(2):
        with pytest.raises(InputError, match=message):
            live(tmp_path, [])
    assert logged(tmp_path) == [10, 20]


def test_a_run_that_never_saved_starts_again_aloud_but_not_one_that_has(tmp_path, live, caplog):
    live(tmp_path, [], unsaved=[10])
    assert live(tmp_path, [5]) is None
    assert ("starts again" in caplog.text, logged(tmp_path)) == (True, [-10, 5])
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(InputError, match="none is left whole"):
        live(tmp_path, [])


def test_garbled_claims_and_log_lines_stop_no_resume(tmp_path, live):
    live(tmp_path, [10])
    (tmp_path / "incarnations/000001.json").write_bytes(b"\0" * 40)
    with (tmp_path / "metrics.jsonl").open("ab") as log:
        log.write(b"\0\0\0\n")
    assert (live(tmp_path, [20]), logged(tmp_path)) == (10, [10, 20])


def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(tmp_path, live):
    live(tmp_path, [10])
    shutil.rmtree(folder := tmp_path / "checkpoints")
    folder.symlink_to(folder)
    with pytest.raises(InputError, match=r"can't read .*checkpoints: Too many levels"):
        live(tmp_path, [])
