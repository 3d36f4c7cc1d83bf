import hashlib
import json
import os
import time

import numpy as np
import pytest

from pronk.errors import InputError, OutageError, RunError
from pronk.runs.checkpoint import sealed
from pronk.runs.directory import RunDirectory
from pronk.runs.progress import EvaluationResult
from tests.support.pipeline import Pipeline, checkpoint_of, make_config


@pytest.fixture
def checkpoints(tmp_path):
    return RunDirectory(tmp_path).checkpoints


@pytest.fixture
def save(checkpoints):
    pipeline = Pipeline(make_config()).train(1)

    def save(incarnation=1, **progress):
        checkpoint = checkpoint_of(pipeline.trainer, pipeline.config, **progress)
        return checkpoint, checkpoints.save(checkpoint, incarnation)

    return save


def test_all_state_comes_back(checkpoints, save):
    saved, name = save(batches=3, recent_returns=[1.5], seconds=2.5)
    loaded = checkpoints.load()
    assert (loaded.name, loaded.config, loaded.spaces) == (name, saved.config, saved.spaces)
    assert loaded.progress == saved.progress
    np.testing.assert_equal(loaded.network, saved.network)
    np.testing.assert_equal(loaded.training, saved.training)


def test_a_later_incarnation_is_newer_even_with_fewer_batches(checkpoints, save):
    save(1, batches=9)
    save(2, batches=5)
    assert checkpoints.load().progress.batches == 5


def test_pruning_keeps_the_newest_the_best_and_the_users_own(tmp_path, checkpoints, save):
    names = [save(score=score)[1] for score in (None, -1, -5, None, -3, -4)]
    (tmp_path / "checkpoints/my-copy").mkdir()
    checkpoints.prune(keep=2)
    assert checkpoints.names() == [names[1], names[4], names[5]]
    assert checkpoints.load("best").name == names[1]
    assert (tmp_path / "checkpoints/my-copy").exists()


@pytest.mark.parametrize("syncs", range(12))
def test_a_save_that_fails_at_any_point_leaves_a_whole_checkpoint(
    checkpoints, save, monkeypatch, syncs
):
    save(batches=1)
    calls = iter(range(syncs))

    def fsync(_):
        if next(calls, None) is None:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(RunError, match="No space left"):
        save(batches=2)
    assert [checkpoints.load(name).progress.batches for name in checkpoints.names()] in (
        [1],
        [1, 2],
    )


@pytest.mark.parametrize("file", ["network.safetensors", "training.safetensors", "manifest.json"])
def test_a_damaged_checkpoint_is_skipped_with_a_warning(tmp_path, checkpoints, save, caplog, file):
    (_, older), (_, newer) = save(), save()
    path = tmp_path / "checkpoints" / newer / file
    path.write_bytes(path.read_bytes()[:-3] + b"???")
    assert checkpoints.load().name == older
    assert file in caplog.text
    with pytest.raises(InputError, match=f"{newer} .* is damaged"):
        checkpoints.load(newer)


def test_a_newer_format_is_refused_by_name(tmp_path, checkpoints, save):
    save()
    path = tmp_path / "checkpoints" / save()[1] / "manifest.json"
    path.write_text(json.dumps({"format_version": 4}))
    with pytest.raises(InputError, match="format_version 4"):
        checkpoints.load()


def test_the_first_of_each_hour_is_kept(checkpoints, save, monkeypatch):
    names = []
    for minute in (10, 50, 70, 80, 200, 210, 220):
        monkeypatch.setattr(time, "time", lambda minute=minute: minute * 60.0)
        names.append(save()[1])
        checkpoints.prune(keep=1, period_seconds=3600)
    assert checkpoints.names() == [names[i] for i in (0, 2, 4, 6)]


@pytest.mark.parametrize("change", [("123456", "123457"), ('version": 3', 'version": 5')])
def test_one_changed_digit_of_a_manifest_is_damage(tmp_path, checkpoints, save, change):
    path = tmp_path / "checkpoints" / save(batches=123456)[1] / "manifest.json"
    path.write_text(path.read_text().replace(*change))
    with pytest.raises(InputError, match="is not as it was written"):
        checkpoints.load()


def resealed(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["checksum"]
    change(manifest)
    (folder / "manifest.json").write_bytes(sealed(manifest))


def test_a_pickle_is_never_run_even_with_the_right_checksum(tmp_path, checkpoints, save):
    folder, blob = (
        tmp_path / "checkpoints" / save()[1],
        f"cos\nmkdir\n(V{tmp_path}/ran\ntR.".encode(),
    )
    (folder / "network.safetensors").write_bytes(blob)
    resealed(folder, lambda m: m["sha256"].update(network=hashlib.sha256(blob).hexdigest()))
    with pytest.raises(InputError, match=r"network\.safetensors can't be read"):
        checkpoints.load()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m["spaces"]["action"]["discrete"].update(dtype=np.inf), "spaces can't be read"),
        (
            lambda m: m["config"]["algo"].update(name="absent:Mine"),
            "config .* can't import 'absent'",
        ),
    ],
)
def test_a_manifest_that_makes_no_sense_is_explained(tmp_path, checkpoints, save, change, message):
    resealed(tmp_path / "checkpoints" / save()[1], change)
    with pytest.raises(InputError, match=message):
        checkpoints.load()


def test_evaluations_decide_the_best_while_they_are_on_and_outlast_an_outage(tmp_path, monkeypatch):
    checkpoints, trainer = RunDirectory(tmp_path).checkpoints, Pipeline(make_config()).trainer

    def save(score, every_seconds=1):
        config = make_config(evaluation={"every_seconds": every_seconds})
        return checkpoints.save(checkpoint_of(trainer, config, score=score), 1)

    def best():
        return RunDirectory(tmp_path).checkpoints.load("best").name

    def fail(*_):
        raise OutageError("away")

    first, second, third, _ = map(save, (1, 2, 9, 3))
    assert best() == third
    checkpoints.save_evaluation(second, EvaluationResult(return_mean=-5, returns=[-5]))
    assert best() == second
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints._storage, "write", fail)
        with pytest.raises(OutageError):
            checkpoints.save_evaluation(first, EvaluationResult(return_mean=0, returns=[0]))
    checkpoints.prune(1, pinned=third)
    assert (best(), second in checkpoints.names()) == (first, False)
    save(0, every_seconds=None)
    assert best() == third
