import shutil

import pytest

from pronk.errors import InputError
from pronk.launch.cluster.fetching import updating_copy

RUN = "tests/compatibility/runs/format-1/ppo-gtrxl"


def fetch(folder, ignored=()):
    with updating_copy(folder) as draft:
        shutil.copytree(RUN, draft, dirs_exist_ok=True, ignore=shutil.ignore_patterns(*ignored))


def test_a_newer_copy_keeps_the_users_files_and_drops_an_old_result(tmp_path):
    fetch(folder := tmp_path / "runs/a")
    (folder / "policy.onnx").touch()
    fetch(folder, ["result.json"])
    assert [(folder / x).exists() for x in ("policy.onnx", "result.json")] == [True, False]


@pytest.mark.parametrize("claim", ["000001.json", "000002.json"])
def test_another_run_or_one_that_was_trained_further_is_left_alone(tmp_path, claim):
    fetch(folder := tmp_path / "a")
    (folder / "incarnations" / claim).write_text("{}")
    with pytest.raises(InputError, match="name another folder"):
        fetch(folder)
    assert (folder / "incarnations" / claim).read_text() == "{}"
    assert [*tmp_path.iterdir()] == [folder]
