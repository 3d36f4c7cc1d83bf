import numpy as np
import pytest
import torch

from pronk.wire.chunks import encode_chunk
from tests.support.pipeline import Pipeline, make_config


@pytest.mark.parametrize("max_frames", [10, 36, 108_000])
def test_restacked_frames_are_the_actors_byte_for_byte(max_frames):
    atari = {"frame_size": 42, "max_frames": max_frames}
    pipeline = Pipeline(make_config("ALE/Breakout-v5", 16, 3, env={"atari": atari}))
    seen = []
    policy = pipeline.network.policy
    pipeline.network.policy = lambda x, state: (
        seen.append(x["observation"].clone()) or policy(x, state)
    )
    batches = [pipeline.next_batch() for _ in range(25)]
    assert any(batch.reset.any() for batch in batches)
    stacks = [batch.observations["observation"] for batch in batches]
    assert torch.equal(torch.cat([x[:-1] for x in stacks]), torch.stack(seen))
    assert torch.equal(stacks[3][-1], stacks[4][0])


def test_actions_travel_as_sampled_and_reach_the_environment_clipped():
    pipeline = Pipeline(make_config("Pendulum-v1", steps=50))
    stepped, step = [], pipeline.envs.step
    pipeline.envs.step = lambda actions: stepped.append(actions["action"]) or step(actions)
    sampled = pipeline.next_batch().actions["action"].numpy()
    assert np.abs(sampled).max() > 1
    assert np.array(stepped) == pytest.approx(np.clip(2 * sampled, -2, 2))


def test_a_chunk_that_runs_out_of_time_bootstraps_and_its_episodes_go_on():
    pipeline = Pipeline(make_config("Pendulum-v1", steps=8))
    cut, _ = pipeline.decode(encode_chunk(*pipeline.rollout.next_chunk(most_seconds=0)))
    assert cut.valid.sum(axis=1).tolist() == cut.truncated.sum(axis=1).tolist() == [4] + [0] * 7
    assert not any(x.any() for x in (cut.terminated, cut.reset, cut.rewards[1:]))
    (reached,), rewards = (x[1].copy() for x in cut.observations.values()), cut.rewards.sum(axis=0)

    returns = []
    for number in range(25):
        chunk, episodes = pipeline.rollout.next_chunk()
        if number == 0:
            np.testing.assert_array_equal([x[0] for x in chunk.observations.values()], [reached])
        rewards, returns = rewards + chunk.rewards.sum(axis=0), returns + episodes.returns
    assert episodes.lengths == [200] * 4
    np.testing.assert_allclose(returns, rewards, rtol=1e-5)
