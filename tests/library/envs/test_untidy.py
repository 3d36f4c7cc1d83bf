"""Environments that reuse their buffers in worker processes, or give None for `info`."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from pronk.config.env import EnvConfig
from pronk.envs.making import make_envs

HERE = "tests.library.envs.test_untidy:"
ACTIONS = {"action": np.zeros(2, np.int64)}


class Reuses(gymnasium.Env):
    observation_space, action_space = Box(0, 9, (1,)), Discrete(2)

    def __init__(self, has_info=True):
        self.count, self.info = np.zeros(1, np.float32), {} if has_info else None

    def reset(self, *, seed=None, options=None):
        self.count[0] = 0
        return self.count, self.info

    def step(self, action):
        self.count += 1
        return self.count, 1.0, False, self.count[0] == 2, self.info


def in_workers(num_envs):
    return AsyncVectorEnv([Reuses] * num_envs, autoreset_mode=AutoresetMode.SAME_STEP)


def test_same_step_workers_give_the_true_final_observation():
    with closing(make_envs(EnvConfig(id=HERE + "in_workers"), 2)) as envs:
        envs.reset(np.arange(2))
        envs.step(ACTIONS)
        assert envs.step(ACTIONS).final_observations["observation"].tolist() == [[2], [2]]


@pytest.mark.parametrize("concurrent", [False, True])
def test_an_info_of_none_counts_as_empty(concurrent):
    config = EnvConfig(id=HERE + "Reuses", kwargs={"has_info": False}, concurrent=concurrent)
    with closing(make_envs(config, 2)) as envs:
        envs.reset(np.arange(2))
        assert [envs.step(ACTIONS).rewards[0] for _ in range(4)] == [1, 1, 0, 1]
