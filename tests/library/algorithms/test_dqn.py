"""What DQN's options make it learn, on tasks whose values are known."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.testing import assert_close

from pronk.algorithms.dqn import quantile_loss
from pronk_learner.training.trainer import Trainer
from tests.support.pipeline import CPU, Pipeline, checkpoint_of, make_config

BET = "tests.library.algorithms.test_dqn:Bet"
DQN = {"name": "dqn", "replay_start_steps": 1, "minibatch_steps": 64, "replay_ratio": 8}
DQN |= {"priority_exponent": 0, "target_every_updates": 10, "lr": [[0, 1e-2], [4800, 1e-3]]}
START = {"observation": torch.zeros(1, 1)}


class Bet(gymnasium.Env):
    """One step, in which action 0 pays 3, and action 1 pays 0 or `prize` with equal chances."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self, prize):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = self.prize * float(self.np_random.integers(2)) if action else 3.0
        return np.zeros(1, np.float32), reward, True, False, {}


def betting(prize, **algo):
    return Pipeline(make_config(BET, algo=DQN | algo, env={"kwargs": {"prize": prize}}))


def test_the_quantile_loss_weighs_each_pair_by_its_side():
    found, wanted = torch.tensor([[0.0, 2.0]]), torch.tensor([[1.0, 8.0]])
    # In deviations, the errors are -0.5 and -4 at the level 1/4, and 0.5 and -3 at 3/4.
    expected = (0.45 / 4 + 3.95 / 4 + 0.45 / 4 + 2.95 * 3 / 4) / 4
    assert quantile_loss(found, wanted, torch.tensor(2.0)).item() == pytest.approx(expected)


@pytest.mark.parametrize("dueling", [True, False])
def test_quantiles_find_both_outcomes_and_the_policy_takes_their_mean(dueling):
    network = betting(10, quantiles=2, dueling=dueling).train(150).network
    quantiles = network.quantiles(START)[0]
    assert_close(quantiles, torch.tensor([[3.0, 3], [0, 10]]), atol=0.4, rtol=0)
    assert_close(network.policy(START, {})[0][0], quantiles.mean(1))


def test_advantage_learning_widens_the_gap_and_keeps_the_best_value():
    values, _ = betting(0, gap_weight=0.5).train(150).network.policy(START, {})
    assert_close(values[0], torch.tensor([3, 3 - 3 / (1 - 0.5)]), atol=0.2, rtol=0)


def test_actors_get_the_average_of_the_weights_and_a_resume_keeps_both():
    pipeline = betting(10, average_updates=10)
    trainer, name = pipeline.trainer, "policy_head.output.bias"
    expected = trainer.weights()[name]
    for _ in range(4):
        kept = 0.9 ** len(pipeline.train(1).stats.updates)
        latest = trainer.algorithm.network.state_dict()[name]
        expected = kept * expected + (1 - kept) * latest
    assert_close(trainer.weights()[name], expected)
    assert not torch.allclose(expected, latest)

    checkpoint = checkpoint_of(trainer, pipeline.config)
    resumed = Trainer(pipeline.config, pipeline.spaces, CPU, checkpoint)
    assert_close(resumed.weights(), trainer.weights())
    assert_close(*(x.algorithm.network.state_dict() for x in (resumed, trainer)))

    started = Trainer(pipeline.config, pipeline.spaces, CPU, None)
    started.start_from(checkpoint)
    assert_close(started.weights(), trainer.weights())


def test_a_held_random_action_lasts_longer_and_is_no_more_common():
    config = make_config(algo=DQN | {"noise_hold_steps": 8, "epsilon": 0.25, "epsilon_spread": 0})
    places = torch.tensor([0.0, 1.0]).expand(100_000, 2)
    noise = Pipeline(config).network.noise(places, torch.Generator().manual_seed(0))[..., 0]
    explores = noise > 0
    repeats = ((noise[1:] == noise[:-1]) & explores[1:]).sum(0) / explores[1:].sum(0)
    assert_close(explores.float().mean(0), torch.tensor([0.25, 0.25]), atol=0.02, rtol=0)
    assert_close(repeats, torch.tensor([7 / 8, 0]), atol=0.01, rtol=0)
