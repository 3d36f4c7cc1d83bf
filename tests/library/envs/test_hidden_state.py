"""The trial tells tasks that hide state from those that are only noisy or hard to predict."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from pronk.config.env import EnvConfig
from pronk.envs.making import make_envs
from pronk.envs.trial import play_trial


class Recall(gymnasium.Env):
    """Pays for the card of `delay` steps ago, or with no delay for one that it never shows."""

    observation_space = action_space = Discrete(3)

    def __init__(self, delay):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cards = [*self.np_random.integers(3, size=50)]
        self.steps = 0
        return self.cards[0], {}

    def step(self, action):
        wanted = self.cards[-1 - self.steps if self.delay is None else self.steps - self.delay]
        reward = float(action == wanted and self.steps >= (self.delay or 0))
        self.steps += 1
        return self.cards[self.steps], reward, self.steps == 24, False, {}


def pendulum_without_speed():
    env = gymnasium.make("Pendulum-v1")
    return gymnasium.wrappers.TransformObservation(env, lambda x: x[:2], Box(-1, 1, (2,)))


def steps_to_remember(env_id, **kwargs):
    with closing(make_envs(EnvConfig(id=env_id, kwargs=kwargs), 1, quiet=True)) as envs:
        return play_trial(envs, envs.reset(np.arange(1))).steps_to_remember


@pytest.mark.parametrize("delay", [0, 1, 5])
def test_the_trial_finds_how_long_ago_the_rewarded_card_was_shown(delay):
    assert steps_to_remember(f"{__name__}:Recall", delay=delay) == delay


def test_memory_is_no_use_for_what_is_never_shown():
    assert not steps_to_remember(f"{__name__}:Recall", delay=None)


@pytest.mark.parametrize(
    "env_id", ["pronk.envs:StatelessCartPole-v0", f"{__name__}:pendulum_without_speed"]
)
def test_a_hidden_speed_shows_in_the_last_few_steps(env_id):
    assert 1 <= steps_to_remember(env_id) <= 3


@pytest.mark.parametrize(
    "env_id",
    ["CartPole-v1", "Acrobot-v1", "Pendulum-v1", "FrozenLake-v1", "Blackjack-v1", "Hopper-v5"],
)
def test_a_task_that_shows_its_state_needs_no_memory(env_id):
    assert not steps_to_remember(env_id)
