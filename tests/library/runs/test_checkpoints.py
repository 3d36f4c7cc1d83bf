import json
import os

import numpy as np
import pytest

from pronk.errors import InputError, RunError
from pronk.runs.directory import RunDirectory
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
def test_a_damaged_checkpoint_is_passed_over_aloud(tmp_path, checkpoints, save, caplog, file):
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
    path.write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format_version 2"):
        checkpoints.load()
