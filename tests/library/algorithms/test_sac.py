import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch.distributions import Normal, TanhTransform, TransformedDistribution
from torch.testing import assert_close

from pronk.algorithms.replay.buffer import Replay
from pronk.data.batch import Batch
from pronk.data.goals import ACHIEVED, DESIRED, GOAL_REWARDS, GOAL_ROWS
from pronk.envs.making import make_envs
from pronk.errors import InputError
from pronk.models.distributions import SquashedGaussian
from pronk.returns import n_step
from pronk_actor.hindsight import Hindsight
from tests.support.pipeline import CPU, Pipeline, make_config, pipeline_on, toy

SAC = {"name": "sac", "replay_start_steps": 1, "minibatch_steps": 32, "replay_ratio": 4}
BITS = "stable_baselines3.common.envs:BitFlippingEnv"


def test_the_squashed_density_is_torchs():
    mean, log_std, noise = (0.5 * torch.randn(50, dtype=torch.float64) for _ in range(3))
    ours = SquashedGaussian(mean, log_std, noise, torch.tensor(3.0), torch.tensor(2.0))
    theirs = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    expected = theirs.log_prob((mean + log_std.exp() * noise).tanh())
    assert_close(ours.log_prob(ours.mode()), expected)
    assert_close(-ours.entropy(), expected)


def test_each_loss_trains_only_its_own_parameters():
    pipeline = Pipeline(make_config("Pendulum-v1", algo=SAC))
    algorithm = pipeline.trainer.algorithm
    drawn = next(algorithm.minibatches(pipeline.next_batch(), 0, np.random.default_rng(0)))
    names, parameters = zip(*algorithm.network.named_parameters(), strict=True)
    for term, owners in (("value", {"value_critics"}), ("policy", {"trunk", "policy_head"})):
        loss = algorithm.loss(drawn, 0).diagnostics[f"{term}_loss"]
        gradients = torch.autograd.grad(loss, parameters, allow_unused=True)
        reached = (
            name for name, x in zip(names, gradients, strict=True) if x is not None and x.any()
        )
        assert {name.partition(".")[0] for name in reached} == owners


@pytest.mark.parametrize("normalizes", [False, True])
def test_values_bootstrap_at_a_truncation_and_not_at_a_termination(normalizes):
    def value(ending):
        algo = SAC | {"gamma": 0.5, "initial_temperature": 1e-4, "lr": 3e-3, "target_rate": 0.2}
        env = {"kwargs": {"ending": ending}}
        config = make_config(toy("OneStep"), algo=algo, env=env, model=model)
        network = Pipeline(config).train(100).network
        return network.raw_value({"observation": torch.zeros(1, 1)}, {}).item()

    model = {"normalize_values": normalizes}
    assert value("terminated") == pytest.approx(1, abs=0.15)
    assert value("truncated") == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(("ending", "expected"), [("terminated", 1), ("truncated", 2)])
def test_the_lower_critic_counts_only_if_episodes_terminate(ending, expected):
    pipeline = Pipeline(make_config(toy("OneStep"), algo=SAC, env={"kwargs": {"ending": ending}}))
    algorithm = pipeline.train(1).trainer.algorithm
    assert algorithm._combined(torch.tensor(3.0), torch.tensor(1.0)) == expected


def test_held_noise_stays_standard_and_lasts_longest_at_the_lowest_place():
    network = Pipeline(make_config("Pendulum-v1", algo=SAC | {"noise_hold_steps": 16})).network
    places = torch.tensor([0, 0.5, 1]).expand(50_000, 3)
    noise = network.noise(places, torch.Generator().manual_seed(0))[..., 2]
    changes = (noise[1:] != noise[:-1]).float().mean(0)
    assert_close(changes, torch.tensor([1 / 16, 1 / 4, 1]), atol=0.01, rtol=0)
    assert_close(noise.std(0), torch.ones(3), atol=0.06, rtol=0)


@pytest.mark.parametrize("action", [Discrete(2), Box(0, np.inf, (1,))])
def test_actions_without_bounds_are_refused(action):
    with pytest.raises(InputError, match="sac needs actions that are Boxes with finite bounds"):
        pipeline_on(Box(0, 1, (1,)), action, algo=SAC)


def test_nested_boxes_and_images_train_and_the_saved_policy_acts_within_bounds(tmp_path):
    observation = Dict(a=Box(0, 255, (24, 24, 3), np.uint8), b=Discrete(3))
    action = Dict(x=Box(1, 5, (2, 2)), y=Box(-3, -2, ()))
    pipeline, _ = pipeline_on(observation, action, algo=SAC)
    assert pipeline.train(2).stats.updates
    policy = pipeline.saved_policy(tmp_path)
    assert policy.predict(observation.sample())[0] in action
    assert np.isfinite(policy.value(observation.sample()))


def test_substitute_goals_come_from_later_in_the_episode_with_their_own_rewards():
    env = {"kwargs": {"n_bits": 4, "max_steps": 5}}
    config = make_config(BITS, steps=32, env=env, algo={"name": "dqn", "hindsight": True})
    hindsight = Hindsight(0)
    pipeline = Pipeline(config, envs=make_envs(config.env, 4, each=hindsight.rewards.notice))
    chunk, _ = pipeline.rollout.next_chunk()
    hindsight.relabel(chunk)
    rows, achieved = chunk.extras[GOAL_ROWS].astype(int), chunk.observations[ACHIEVED]
    assert ((rows > 0).all(-1) == chunk.valid & ~chunk.terminated).all()
    for t, n, k in np.argwhere(rows):
        assert t < rows[t, n, k]
        assert not chunk.reset[t : rows[t, n, k], n].any()
        is_met = (achieved[t + 1, n] == achieved[rows[t, n, k], n]).all()
        assert chunk.extras[GOAL_REWARDS][t, n, k] == is_met - 1

    batch, replay = (
        Batch.from_chunk(chunk, pipeline.spaces, CPU),
        Replay(config.algo, pipeline.spaces),
    )
    replay.add(batch, n_step(batch.rewards, 0.99 * ~batch.terminated, batch.reset, 1), None)
    drawn = replay.draw(1000, 0, np.random.default_rng(0), CPU)
    goals, goes_on = drawn.observations[DESIRED], drawn.extras["discounts"][0] > 0
    is_met = (drawn.observations[ACHIEVED][1] == goals[0]).all(-1)
    assert torch.equal(goals[0, goes_on], goals[1, goes_on])
    assert torch.equal(drawn.rewards[0, goes_on], is_met[goes_on].float() - 1)
    assert is_met[goes_on].float().mean() > 0.2


def test_hindsight_needs_a_goal_environment():
    with pytest.raises(
        InputError, match="needs a Dict observation with the arrays 'achieved_goal'"
    ):
        Pipeline(make_config("Pendulum-v1", algo=SAC | {"hindsight": True}))
