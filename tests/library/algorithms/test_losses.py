"""Each loss against a slow, obvious version from its paper, one step at a time."""

import copy

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import distributions
from torch.testing import assert_close

from tests.support.pipeline import pipeline_on

GAMMA, LAMBDA = 0.9, 0.8
COMMON = {"gamma": GAMMA, "trace_lambda": LAMBDA, "value_weight": 0.3, "entropy_weight": 0.1}
COMMON |= {"normalize_advantages": False, "bounds_weight": 0, "minibatch_steps": None}
ACTIONS = pytest.mark.parametrize("action", [Discrete(3), Box(-1, 1, (2,))], ids=str)


def disturb(network, size=0.1):
    for parameter in network.parameters():
        parameter.data += size * torch.randn_like(parameter)


def started(action, **algo):
    pipeline, _ = pipeline_on(Box(-1, 1, (3,)), action, algo={**COMMON, **algo})
    disturb(pipeline.network)
    batch = next(
        b for b in iter(pipeline.next_batch, None) if b.terminated.any() and not b.valid.all()
    )
    return pipeline.algorithm, batch


def look(network, batch, t, n):
    """The policy and the value at one observation."""
    given = {"observation": batch.observations["observation"][t, n][None]}
    (outputs,), part = network.policy(given, {})[0], network.distribution.parts[0]
    policy = distributions.Categorical(logits=outputs)
    if hasattr(part, "log_std"):
        policy = distributions.Independent(distributions.Normal(outputs, part.log_std.exp()), 1)
    return policy, network.value(given, {})[0]


def temporal_difference(network, batch, t, n):
    later = 0 if batch.terminated[t, n] else look(network, batch, t + 1, n)[1]
    return (batch.rewards[t, n] + GAMMA * later - look(network, batch, t, n)[1]).item()


def rest_of_episode(batch, t, n):
    for later in range(t, len(batch.valid)):
        yield later
        if batch.terminated[later, n] or batch.truncated[later, n]:
            return


def advantage(network, batch, t, n):
    """Equation 16 of the GAE paper."""
    return sum(
        (GAMMA * LAMBDA) ** (later - t) * temporal_difference(network, batch, later, n)
        for later in rest_of_episode(batch, t, n)
    )


def assert_same(algorithm, batch, slow_loss):
    ours = algorithm.loss(batch, 0).total
    theirs = torch.stack([slow_loss(t, n) for t, n in batch.valid.nonzero().tolist()]).mean()
    assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    parameters = [*algorithm.network.parameters()]
    gradients = (torch.autograd.grad(x, parameters, materialize_grads=True) for x in (ours, theirs))
    assert_close(*gradients, atol=1e-5, rtol=1e-4)


def surrogate(ratio, advantage, clip):
    return min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


@ACTIONS
def test_a3c_with_n_step_returns_ignores_the_actors_probabilities(action):
    algorithm, batch = started(action, name="a3c", trace_lambda=1)
    disturb(network := algorithm.network)

    def slow_loss(t, n):
        *_, last = steps = list(rest_of_episode(batch, t, n))
        target = 0 if batch.terminated[last, n] else look(network, batch, last + 1, n)[1].item()
        for later in reversed(steps):  # The paper's algorithm S3.
            target = batch.rewards[later, n] + GAMMA * target
        policy, value = look(network, batch, t, n)
        gain = policy.log_prob(batch.actions["action"][t, n]) * (target - value.item())
        return -gain + 0.3 * (target - value) ** 2 - 0.1 * policy.entropy()

    assert_same(algorithm, batch, slow_loss)


@ACTIONS
def test_ppo(action):
    algorithm, batch = started(action, name="ppo", value_clip=0.1, kl_weight=0.7, ratio_clip=0.2)
    old = copy.deepcopy(algorithm.network)
    minibatch = next(algorithm.minibatches(batch, 0, np.random.default_rng(0)))
    disturb(algorithm.network)

    def slow_loss(t, n):
        (before, old_value), (policy, value) = (
            look(x, batch, t, n) for x in (old, algorithm.network)
        )
        taken, estimate = batch.actions["action"][t, n], advantage(old, batch, t, n)
        ratio = (policy.log_prob(taken) - before.log_prob(taken)).exp()
        target, near = estimate + old_value, old_value + (value - old_value).clamp(-0.1, 0.1)
        value_loss = max((value - target) ** 2, (near - target) ** 2)
        penalty = 0.7 * distributions.kl_divergence(before, policy)
        return penalty - surrogate(ratio, estimate, 0.2) + 0.3 * value_loss - 0.1 * policy.entropy()

    assert 0.1 < algorithm.loss(minibatch, 0).diagnostics["ratio_clipped"] < 0.95
    assert_same(algorithm, minibatch, slow_loss)


@ACTIONS
def test_appo(action):
    algorithm, batch = started(action, name="appo", kl_weight=0.7, target_ratio_limit=1.2)
    network, target = algorithm.network, algorithm.target.network
    disturb(network)

    def probabilities(t, n):
        taken = batch.actions["action"][t, n]
        ours, targets = (look(x, batch, t, n)[0].log_prob(taken).exp() for x in (network, target))
        return ours, targets.item(), batch.log_probs[t, n].exp().item()

    def trace(t, n):
        """V-trace's v - V, for the target's policy. With clips of 1 it is the advantage too."""
        _, targets, actors = probabilities(t, n)
        rho, error = min(1, targets / actors), temporal_difference(network, batch, t, n)
        if len(list(rest_of_episode(batch, t, n))) > 1:
            error += GAMMA * LAMBDA * trace(t + 1, n)
        return rho * error

    def slow_loss(t, n):
        (ours, targets, actors), (policy, value) = probabilities(t, n), look(network, batch, t, n)
        ratio = min(actors / targets, 1.2) * ours / actors
        penalty = 0.7 * distributions.kl_divergence(look(target, batch, t, n)[0], policy)
        value_loss = (value.item() + trace(t, n) - value) ** 2
        return (
            penalty - surrogate(ratio, trace(t, n), 0.3) + 0.3 * value_loss - 0.1 * policy.entropy()
        )

    assert_same(algorithm, batch, slow_loss)


@pytest.mark.parametrize("double", [True, False])
@pytest.mark.parametrize("dueling", [True, False])
def test_dqn(double, dueling):
    algo = {"name": "dqn", "gamma": GAMMA, "double": double, "dueling": dueling, "n_step": 3}
    algo |= {"replay_start_steps": 1, "minibatch_steps": 40, "importance_exponent": 0.5}
    pipeline, _ = pipeline_on(Box(-1, 1, (3,)), Discrete(4), algo=algo)
    algorithm, network = pipeline.algorithm, pipeline.network
    disturb(network, 0.3), disturb(algorithm.target.network, 0.3)
    batch = next(
        b for b in iter(pipeline.next_batch, None) if b.terminated.any() and not b.valid.all()
    )
    drawn = next(algorithm.minibatches(batch, 0, np.random.default_rng(0)))
    steps = [divmod(place, 6)[::-1] for place in drawn.extras["places"][0].tolist()]

    def values(network, t, n):
        features, _ = network.trunk.step(
            {"observation": batch.observations["observation"][t, n][None]}, {}
        )
        outputs = network.policy_head(features)[0]
        return network.value_head(features)[0] + outputs - outputs.mean() if dueling else outputs

    def target(t, n, valued):
        ahead = list(rest_of_episode(batch, t, n))[:3]
        total = sum(GAMMA**k * batch.rewards[later, n] for k, later in enumerate(ahead))
        return (
            total
            if batch.terminated[ahead[-1], n]
            else total + GAMMA ** len(ahead) * valued(ahead[-1] + 1)
        )

    def taken(t, n):
        return values(network, t, n)[batch.actions["action"][t, n]]

    def priority(t, n):
        """By the actor, which has no value for the chunk's last observation."""
        error = target(t, n, lambda row: values(network, min(row, 5), n).max()) - taken(t, n)
        return (abs(error.item()) + 1e-4) ** 0.6

    def slow_loss(_, i):
        t, n = steps[i]

        def valued(row):
            by_target = values(algorithm.target.network, row, n)
            return by_target[values(network, row, n).argmax()] if double else by_target.max()

        error = abs(taken(t, n) - target(t, n, valued).item())
        weight = priority(t, n) ** -0.5 / max(priority(*step) ** -0.5 for step in steps)
        return weight * (error**2 / 2 if error < 1 else error - 0.5)

    assert all(batch.valid[step] for step in steps)
    assert_same(algorithm, drawn, slow_loss)
