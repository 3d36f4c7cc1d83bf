"""Episodes of a fixed length are spread out, and only whole ones are reported."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from pronk.data.costs import COSTS
from pronk.wire.chunks import encode_chunk
from tests.support.pipeline import Pipeline, make_config

CLOCK = "tests.actor.test_stagger:Clock"
LENGTH = 100
ENVS = 8


class Clock(gymnasium.Env):
    """Observes its episode's age, and pays and charges 1 for each step."""

    observation_space = Box(0, LENGTH, (1,))
    action_space = Discrete(2)

    def __init__(self, terminates=False):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        is_over = self.age == LENGTH
        ending = is_over and self.terminates, is_over and not self.terminates
        return np.full(1, self.age, np.float32), 1.0, *ending, {"cost": 1}


def play(env_id, **settings):
    """Returns the chunks of 400 steps as the learner decodes them, and their episodes."""
    config = make_config(env_id, 16, ENVS, **settings)
    actors = config.actors.model_copy(update={"stagger_episodes": True})
    pipeline = Pipeline(config.model_copy(update={"actors": actors}))
    decoded = [pipeline.decode(encode_chunk(*pipeline.rollout.next_chunk())) for _ in range(25)]
    return zip(*decoded, strict=True)


def joined(chunks, name):
    return np.concatenate([getattr(chunk, name) for chunk in chunks])


@pytest.mark.parametrize("concurrent", [False, True])
def test_each_environment_has_one_short_episode_which_is_truncated_and_not_reported(concurrent):
    chunks, episodes = play(CLOCK, env={"concurrent": concurrent}, constraints={"cost": 5})
    ages = np.concatenate([x.observations["observation"][1:, :, 0] for x in chunks])
    truncated = joined(chunks, "truncated")
    assert not joined(chunks, "terminated").any()
    assert (truncated & (ages < LENGTH)).sum(axis=0).tolist() == [1] * ENVS
    assert (ages[1:][truncated[:-1]] == 0).all()
    assert np.diff(np.sort(ages[-1])).min() >= LENGTH / ENVS / 2

    whole = np.count_nonzero(truncated & (ages == LENGTH))
    for field in ("returns", "lengths", "info"):
        assert [x for some in episodes for x in getattr(some, field)] == [LENGTH] * whole
    assert {some.latest_return_mean for some in episodes} == {None, LENGTH}
    assert sum(some.outdated for some in episodes) == 0
    costs = np.concatenate([x.extras[COSTS] for x in chunks])
    np.testing.assert_array_equal(costs[..., 0], joined(chunks, "valid"))
    assert costs[..., 1][costs[..., 2] > 0].tolist() == [LENGTH] * whole


def test_episodes_that_terminate_are_left_whole():
    chunks, episodes = play(CLOCK, env={"kwargs": {"terminates": True}})
    assert not joined(chunks, "truncated").any()
    assert [x for some in episodes for x in some.lengths] == [LENGTH] * 4 * ENVS


def vector_clocks(num_envs):
    return gymnasium.vector.SyncVectorEnv([Clock] * num_envs)


def test_a_vector_environment_is_left_as_it_is():
    chunks, episodes = play("tests.actor.test_stagger:vector_clocks")
    assert joined(chunks, "truncated").sum() == 3 * ENVS
    assert [x for some in episodes for x in some.lengths] == [LENGTH] * 3 * ENVS
