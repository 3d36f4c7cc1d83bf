"""The replay buffer across a stop and a resume."""

from dataclasses import replace

import numpy as np
import pytest

import pronk
from pronk.runs.directory import RunDirectory
from pronk_learner.training import saved_replay
from pronk_learner.training.saved_replay import restore_replay, save_replay
from pronk_learner.training.trainer import Trainer
from tests.support.pipeline import CPU, Pipeline, checkpoint_of, make_config

SAC = {"name": "sac", "replay_start_steps": 90}
NAME = "000001-00000001"


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_replay, "_PIECE_BYTES", 2000)
    pipeline = Pipeline(make_config("Pendulum-v1", algo=SAC)).train(3)
    save_replay(pipeline.trainer.buffers, pipeline.config, NAME, 96, RunDirectory(tmp_path).replay)
    return pipeline


def resumed(pipeline, folder, env_steps=96, replay=None, **changes):
    checkpoint = checkpoint_of(pipeline.trainer, pipeline.config, env_steps=env_steps)
    checkpoint = replace(checkpoint, replay=replay or {})
    config = make_config("Pendulum-v1", algo=SAC | changes)
    trainer = Trainer(config, pipeline.spaces, CPU, checkpoint)
    restore_replay(trainer.buffers, config, checkpoint, RunDirectory(folder).replay)
    return trainer


def whole(trainer):
    return next(trainer.buffers[""].pieces(2**30), {})


def test_it_comes_back_whole_from_several_pieces(saved, tmp_path):
    assert len(list(tmp_path.glob("replay/*/*.safetensors"))) > 1
    trainer = resumed(saved, tmp_path)
    np.testing.assert_equal(whole(trainer), whole(saved.trainer))
    assert trainer.train(saved.next_batch(), 3, 96).updates


def test_a_smaller_buffer_takes_the_newest_steps(saved, tmp_path):
    trainer = resumed(saved, tmp_path, replay_steps=40, replay_start_steps=8)
    np.testing.assert_equal(whole(trainer)["rewards"], whole(saved.trainer)["rewards"][-5:])


def test_one_that_is_inside_a_checkpoint_of_format_2_is_used(saved, tmp_path):
    inside = {name: x for name, x in whole(saved.trainer).items() if name != "goal_endings"}
    trainer = resumed(saved, tmp_path / "other", replay=inside)
    np.testing.assert_equal(whole(trainer), whole(saved.trainer))


def test_it_is_not_used_with_another_discount_or_after_a_rewind(saved, tmp_path, caplog):
    assert not whole(resumed(saved, tmp_path, env_steps=32))
    assert not whole(resumed(saved, tmp_path, gamma=0.5))
    assert "replay buffer is not used" in caplog.text


def test_a_damaged_piece_is_named_and_not_used(saved, tmp_path, caplog):
    (tmp_path / "replay" / NAME / "0.safetensors").write_bytes(b"x")
    assert not whole(resumed(saved, tmp_path))
    assert "0.safetensors doesn't match" in caplog.text


@pytest.mark.slow
def test_by_default_a_finished_run_updates_at_once_when_it_is_extended(tmp_path):
    settings = {"algo": {"name": "dqn", "replay_start_steps": 3000}, "stop.steps": 4000}
    before = pronk.train("CartPole-v1", settings, tmp_path, quiet=True)
    after = pronk.train(tmp_path, {"stop.steps": before.env_steps + 1000}, quiet=True)
    assert after.updates > before.updates
    assert len(list((tmp_path / "replay").iterdir())) == 1
