import pytest
import torch
from torch.testing import assert_close

from pronk.errors import RunError
from pronk.models.weights import halved, to_arrays
from pronk.runs.directory import RunDirectory
from pronk_learner.training.trainer import Trainer
from tests.support.pipeline import CPU, Pipeline, checkpoint_of, make_config

NORMALIZED = {"normalize_observations": True, "normalize_values": True}


def train(trainer, batches, start=0):
    return [trainer.train(batch, n, n * 32) for n, batch in enumerate(batches, start)]


def distance(first, second):
    return sum((first[name] - second[name]).square().sum() for name in first).sqrt().item()


@pytest.mark.parametrize(
    ("optimizer", "core"), [("adam", "lstm"), ("rmsprop", "none"), ("muon", "gtrxl")]
)
def test_five_batches_a_resume_and_five_more_equal_ten(tmp_path, optimizer, core):
    algo = {"optimizer": optimizer, "minibatch_steps": 16, "epochs": 2, "lr": [[0, 1e-3], [320, 0]]}
    atari = {"atari": {"frame_size": 24}}
    model, connectors = {**NORMALIZED, "core": core}, {"batch": ["scale_rewards"]}
    config = make_config("ALE/Pong-v5", algo=algo, model=model, env=atari, connectors=connectors)
    pipeline = Pipeline(config)
    batches = [pipeline.next_batch() for _ in range(10)]
    batches = [batch._replace(rewards=torch.randn(8, 4)) for batch in batches]
    straight, stopped = pipeline.trainer, Trainer(config, pipeline.spaces, CPU, None)
    outcomes = train(straight, batches)
    assert [len(outcome.updates) for outcome in outcomes] == [4] * 10
    assert outcomes[5].updates[0]["lr"] == pytest.approx(5e-4)

    train(stopped, batches[:5])
    checkpoints = RunDirectory(tmp_path).checkpoints
    checkpoints.save(checkpoint_of(stopped, config), 1)
    resumed = Trainer(config, pipeline.spaces, CPU, checkpoints.load())
    train(resumed, batches[5:], start=5)
    assert_close(resumed.weights(), straight.weights(), rtol=0, atol=0)
    assert_close(resumed.training_state(), straight.training_state(), rtol=0, atol=0)


def test_gradients_are_clipped_by_their_norm_over_all_parameters():
    # With so large an eps, RMSProp's step is the gradient times lr / eps.
    algo = {"optimizer": "rmsprop", "rmsprop": {"eps": 1e4}, "lr": 1e4}
    for limit in (0.1, None):
        pipeline = Pipeline(make_config(algo={**algo, "max_grad_norm": limit}))
        before = pipeline.trainer.weights()
        norm = train(pipeline.trainer, [pipeline.next_batch()])[0].updates[0]["grad_norm"]
        assert norm > 0.2
        assert distance(pipeline.trainer.weights(), before) == pytest.approx(limit or norm, 1e-3)


def test_an_update_that_is_not_finite_is_skipped_and_a_run_of_them_is_fatal():
    pipeline = Pipeline(make_config(model={"normalize_values": True}))
    trainer, batch = pipeline.trainer, pipeline.next_batch()
    spoiled, before = batch._replace(rewards=batch.rewards * torch.nan), trainer.weights()
    assert [(o.updates, o.skipped) for o in train(trainer, [spoiled] * 9)] == [([], 1)] * 9
    assert distance(trainer.weights(), before) == 0
    assert train(trainer, [batch, spoiled])[0].skipped == 0
    with pytest.raises(RunError, match=r"not finite, in .*value_loss"):
        train(trainer, [spoiled] * 9)


def test_weights_that_are_not_finite_cannot_leave_the_learner():
    with pytest.raises(RunError, match="w is no longer finite"):
        to_arrays({"w": torch.tensor([1.0, torch.inf])})


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "muon"])
def test_an_update_that_is_not_finite_changes_nothing_even_if_the_host_never_reads_it(optimizer):
    """A GPU's trainer calls `after_update` without knowing that the update was skipped."""
    algo = {"optimizer": optimizer, "rmsprop": {"momentum": 0.5}}
    pipeline = Pipeline(make_config(algo=algo, model={"normalize_values": True})).train(2)
    trainer, batch = pipeline.trainer, pipeline.next_batch()
    spoiled = batch._replace(rewards=batch.rewards * torch.nan)
    before = trainer.weights() | trainer.training_state()
    loss = trainer.algorithm.update_step(spoiled, 0, trainer.optimizers)
    trainer.algorithm.after_update(spoiled, loss)
    assert loss.total.isnan()
    assert_close(trainer.weights() | trainer.training_state(), before, rtol=0, atol=0)


def test_halving_leaves_statistics_biases_and_what_would_overflow_exact():
    model = {**NORMALIZED, "core": "lstm"}
    weights = to_arrays(
        Pipeline(make_config("ALE/Pong-v5", model=model)).train(1).trainer.weights()
    )
    weights["policy_head.output.weight"][0, 0] = 1e5
    halves = halved(weights)
    exact = {name for name, x in halves.items() if x.dtype == weights[name].dtype}
    assert exact == {
        name for name in weights if "weight" not in name or name == "policy_head.output.weight"
    }
    assert sum(x.nbytes for x in halves.values()) < 0.55 * sum(x.nbytes for x in weights.values())
    assert_close(halves, weights, rtol=1e-3, atol=1e-7, check_dtype=False)
