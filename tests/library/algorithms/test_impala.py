import pytest
import torch
from torch.testing import assert_close

from pronk.returns import vtrace
from tests.support.pipeline import Pipeline, make_config


def lagging(**algo):
    """Returns an algorithm and a batch with dummy steps, large rewards and old probabilities."""
    pipeline = Pipeline(make_config(steps=40, algo=algo))
    batch = pipeline.next_batch()
    assert not batch.valid.all()
    noise = torch.randn(2, *batch.valid.shape)
    batch = batch._replace(log_probs=batch.log_probs + noise[0] / 2, rewards=3 * noise[1])
    return pipeline.algorithm, batch


def gradients(algorithm, loss):
    return torch.autograd.grad(loss, list(algorithm.network.parameters()))


def test_the_loss_and_its_gradient_are_the_papers():
    clips = {"clip_rho": 1.5, "clip_pg_rho": 0.8, "clip_c": 1.1}
    algorithm, batch = lagging(
        gamma=0.9, trace_lambda=0.7, value_weight=0.3, normalize_advantages=False,
        entropy_weight=[[0, 0.4], [1000, 0.2]], **clips,
    )  # fmt: skip
    observations = {"observation": batch.observations["observation"].flatten(0, 1)}
    valid = batch.valid
    logits = algorithm.network.policy(observations, {})[0].view(41, 4, 2)[:-1]
    policy = torch.distributions.Categorical(logits=logits)
    values = algorithm.network.value(observations, {}).view(41, 4)
    log_probs = policy.log_prob(batch.actions["action"])
    targets, advantages = vtrace(
        log_rhos=log_probs - batch.log_probs,
        rewards=batch.rewards,
        values=values[:-1],
        next_values=values[1:],
        discounts=torch.where(batch.terminated, 0, 0.9),
        episode_ends=batch.terminated | batch.truncated,
        lambda_=0.7,
        **clips,
    )
    each = -log_probs * advantages + 0.3 * (values[:-1] - targets) ** 2 - 0.35 * policy.entropy()

    loss = algorithm.loss(batch, trained_steps=250)
    assert_close(loss.total, each[valid].mean())
    assert_close(gradients(algorithm, loss.total), gradients(algorithm, each[valid].mean()))
    rhos = (log_probs - batch.log_probs).exp()[valid]
    assert_close(loss.diagnostics["rho_clipped"], (rhos > 1.5).float().mean())
    assert_close(loss.diagnostics["kl"], (rhos - 1 - rhos.log()).mean())
    unexplained = (targets - values[:-1])[valid].var() / targets[valid].var()
    assert_close(loss.diagnostics["explained_variance"], 1 - unexplained)


def test_nothing_on_a_dummy_step_reaches_the_loss():
    algorithm, batch = lagging()
    spoilt = batch._replace(
        rewards=batch.rewards.where(batch.valid, 1e4),
        log_probs=batch.log_probs.where(batch.valid, -9),
        actions={name: x.where(batch.valid, 1 - x) for name, x in batch.actions.items()},
    )
    clean, dirty = algorithm.loss(batch, 0), algorithm.loss(spoilt, 0)
    assert_close(dirty.diagnostics, clean.diagnostics)
    assert_close(gradients(algorithm, dirty.total), gradients(algorithm, clean.total))


def test_standardized_advantages_ignore_a_bonus_on_every_step_even_off_policy():
    algorithm, batch = lagging(gamma=0)
    plain = algorithm.loss(batch, 0).diagnostics["policy_loss"]
    shifted = algorithm.loss(batch._replace(rewards=batch.rewards + 20), 0)
    assert shifted.diagnostics["policy_loss"].item() == pytest.approx(plain.item(), abs=1e-5)


def test_with_averaged_weights_the_learner_corrects_for_the_actors_policy():
    plain, averaged = (
        Pipeline(make_config(algo={"average_updates": span, "lr": 0.01})).train(5)
        for span in (1, 20)
    )
    assert plain.stats.updates[-1]["kl"] < 1e-8
    assert averaged.stats.updates[-1]["kl"] > 1e-5
    assert averaged.stats.updates[-1]["rho_clipped"] > 0
