"""R2D2's sequences, burn-in, priorities and value rescaling."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.testing import assert_close

from pronk.algorithms.r2d2 import sequence_errors
from pronk.algorithms.r2d2_network import squashed, unsquashed
from pronk.algorithms.replay.sequences import BurnIn
from pronk.config.loading import load_config
from tests.support.pipeline import CPU, Pipeline, make_config

RECALL = "tests.library.algorithms.test_r2d2:Recall"
R2D2 = {"name": "r2d2", "replay_start_steps": 1, "minibatch_steps": 64, "gamma": 0.5}


class Recall(gymnasium.Env):
    """Shows a cue, and pays `prize` if the fifth action repeats it. It may also show a clock."""

    observation_space, action_space = Box(-1, np.inf, (3,)), Discrete(2)

    def __init__(self, prize=1.0, has_clock=False, truncates=False):
        self.prize, self.has_clock, self.truncates, self.clock = prize, has_clock, truncates, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = self.np_random.integers(2), 0
        if seed is not None:
            self.clock = 1000 * seed
        return self.seen(2 * self.cue - 1), {}

    def step(self, action):
        self.steps += 1
        ends = self.steps == 5
        reward = self.prize * (ends and action == self.cue)
        return self.seen(0), reward, ends and not self.truncates, ends and self.truncates, {}

    def seen(self, cue):
        self.clock += 1
        return np.array([cue, self.steps / 5, self.clock * self.has_clock], np.float32)


def recalling(algo=None, model=None, **kwargs):
    sections = {"algo": R2D2 | (algo or {}), "model": model or {}, "env": {"kwargs": kwargs}}
    return Pipeline(make_config(RECALL, **sections))


def draw(pipeline, count=64):
    return pipeline.trainer.algorithm.replay.draw(count, 1.0, np.random.default_rng(0), CPU)


def test_the_rescaling_is_the_papers_and_its_inverse_is_precise():
    values = torch.tensor([-1e6, -8, -1e-6, 0, 3, 99])
    assert_close(squashed(values)[[1, 4, 5]], torch.tensor([-2.008, 1.003, 9.099]))
    assert_close(unsquashed(squashed(values)), values, rtol=1e-5, atol=0)


def test_a_sequences_priority_mixes_the_largest_and_the_mean_of_its_real_steps():
    errors, valid = torch.tensor([[1.0], [-3], [50]]), torch.tensor([[True], [True], [False]])
    assert sequence_errors(errors, valid).item() == pytest.approx(0.9 * 3 + 0.1 * 2)


def test_it_has_an_lstm_unless_another_core_is_named():
    cores = [
        load_config("cartpole", {"algo.name": "r2d2", **more}).model.core.name
        for more in ({}, {"model.core": "gru"})
    ]
    assert cores == ["lstm", "gru"]


def test_burn_in_is_the_unroll_before_in_the_same_environment_while_the_buffer_has_it():
    pipeline = recalling({"replay_steps": 3 * 32, "priority_exponent": 0}, has_clock=True)
    batch = draw(pipeline.train(5))
    burn_in, clocks = BurnIn.of(batch), batch.observations["observation"][0, :, 2]
    oldest = (clocks % 1000).min()
    assert burn_in.is_there.tolist() == (clocks % 1000 > oldest).tolist()
    assert 0 < burn_in.is_there.sum() < 64
    gaps = clocks - burn_in.observations["observation"][-1, :, 2]
    # A termination's final observation takes a tick of the clock, and is not stored.
    assert (gaps == 1 + burn_in.reset[-1])[burn_in.is_there].all()


@pytest.mark.parametrize("truncates", [False, True])
@pytest.mark.parametrize(
    "model", [{"core": "lstm"}, {"core": "gru", "shared": False}, {"core": "gtrxl"}]
)
def test_with_unchanged_weights_replay_gives_the_values_that_the_actor_had(model, truncates):
    pipeline = recalling({"replay_start_steps": 10**5}, model, truncates=truncates)
    network, trainer = pipeline.trainer.algorithm.network, pipeline.trainer
    with torch.no_grad():
        network.policy_head.output.weight *= 100
    pipeline.network.load_state_dict(trainer.weights())
    batches = [pipeline.next_batch() for _ in range(4)]
    for number, batch in enumerate(batches):
        trainer.train(batch, number, 0)
    replayed = draw(pipeline)
    is_there = BurnIn.of(replayed).is_there
    assert 0 < is_there.sum() < 64
    for state in replayed.state.values():
        state[:, is_there] = 1.0  # Burn-in has to replace these.
    best = unsquashed(network.unroll_quantiles(replayed)).amax((1, 2)).view(9, -1)[:-1]
    recorded = torch.cat([x.extras["best_value"] for x in batches], dim=1)
    assert_close(best, recorded[:, replayed.extras["places"][0] // 8], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("quantiles", "batches"), [(1, 200), pytest.param(4, 600, marks=pytest.mark.slow)]
)
def test_it_learns_the_values_of_what_it_has_to_remember(quantiles, batches):
    algo = {"quantiles": quantiles, "n_step": 2, "target_every_updates": 10, "epsilon": 1}
    algo |= {"lr": [[0, 1e-2], [32 * batches, 3e-4]], "replay_ratio": 4}
    network = recalling(algo, {"core": "gru", "core_size": 16}, prize=16.0).train(batches).network
    state = {"hidden": torch.zeros(2, 16)}
    # Two-step returns from steps 1 and 3 include the last action, which is random.
    for step, value in enumerate([1.0, 1, 4, 4, 16]):
        seen = torch.tensor([[cue * (step == 0), step / 5, 0.0] for cue in (-1, 1)])
        values, state = network.policy({"observation": seen}, state)
        assert_close(values.amax(1), torch.full([2], float(value)), rtol=0.3, atol=0.3)
    assert_close(values, 16 * torch.eye(2), atol=2, rtol=0)
