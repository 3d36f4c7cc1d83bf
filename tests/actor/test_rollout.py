import numpy as np
import pytest
import torch

from tests.support.pipeline import Pipeline, make_config


@pytest.mark.parametrize("max_frames", [10, 36, 108_000])
def test_restacked_frames_are_the_actors_byte_for_byte(max_frames):
    atari = {"frame_size": 42, "max_frames": max_frames}
    pipeline = Pipeline(make_config("ALE/Breakout-v5", 16, 3, env={"atari": atari}))
    seen = []
    pipeline.network.inputs.register_forward_pre_hook(lambda _, args: seen.append(args[0].clone()))
    batches = [pipeline.next_batch() for _ in range(25)]
    assert any(batch.reset.any() for batch in batches)
    assert torch.equal(torch.cat([b.observations[:-1] for b in batches]), torch.stack(seen))
    assert torch.equal(batches[3].observations[-1], batches[4].observations[0])


def test_actions_travel_as_sampled_and_reach_the_environment_clipped():
    pipeline = Pipeline(make_config("Pendulum-v1", steps=50))
    stepped, step = [], pipeline.envs.step
    pipeline.envs.step = lambda actions: stepped.append(actions) or step(actions)
    sampled = pipeline.next_batch().actions.numpy()
    assert np.abs(sampled).max() > 1
    assert np.array(stepped) == pytest.approx(np.clip(2 * sampled, -2, 2))
