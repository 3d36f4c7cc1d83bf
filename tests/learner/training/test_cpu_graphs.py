"""A learner that replays graphs in ONNX Runtime must make the updates that torch makes."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from torch.testing import assert_close

from pronk.accel.captured import Captured
from pronk_learner.training.trainer import Trainer
from tests.support.pipeline import CPU, Pipeline, make_config, pipeline_on

NORMALIZED = {"normalize_observations": True, "normalize_values": True}
# With a large eps, Adam doesn't turn the rounding of a tiny gradient into a whole step.
STEADY = {"adam": {"eps": 1e-3}, "rmsprop": {"eps": 1e-2}, "lr": [[0, 3e-3], [400, 0]]}


def compare(pipeline, monkeypatch, batches, spoil=lambda number, batch: batch):
    """Trains with and without graphs on the same batches, and returns the number of replays."""
    graphed, updates = pipeline.trainer, 0
    monkeypatch.setattr(Captured, "enable", lambda self, device: None)
    plain = Trainer(pipeline.config, pipeline.spaces, CPU, None)
    for number in range(batches):
        batch = spoil(number, pipeline.next_batch())
        found, wanted = (x.train(batch, number, 32 * number) for x in (graphed, plain))
        assert (found.skipped, found.outliers) == (wanted.skipped, wanted.outliers)
        assert_close(found.updates, wanted.updates, rtol=2e-3, atol=1e-4)
        updates += len(found.updates)
    for state in (Trainer.weights, Trainer.training_state):
        assert_close(state(graphed), state(plain), rtol=2e-3, atol=1e-4)
    assert plain.replays == 0
    return graphed.replays, updates


@pytest.mark.parametrize(
    ("env_id", "algo", "core"),
    [
        ("CartPole-v1", {"name": "impala", "optimizer": "rmsprop"}, "none"),
        ("Pendulum-v1", {"name": "appo", "target_every_updates": 3}, "lstm"),
        ("Pendulum-v1", {"name": "ppo", "epochs": 2, "kl_weight": 0.2}, "none"),
        ("CartPole-v1", {"name": "ppo", "epochs": 1}, "gtrxl"),
        ("Taxi-v4", {"name": "a3c"}, "gru"),
        ("CartPole-v1", {"name": "dqn", "replay_start_steps": 1, "replay_ratio": 1}, "none"),
        ("CartPole-v1", {"name": "r2d2", "replay_start_steps": 1, "replay_ratio": 1}, "gru"),
        ("Pendulum-v1", {"name": "sac", "replay_start_steps": 1, "replay_ratio": 1}, "none"),
        ("Taxi-v4", {"name": "ppo", "epochs": 1, "novelty_weight": 0.3}, "none"),
    ],
)
def test_each_algorithm_and_core(env_id, algo, core, monkeypatch):
    algo = STEADY | {"minibatch_steps": 16} | algo
    sections = {"model": NORMALIZED | {"core": core}, "connectors": {"batch": ["scale_rewards"]}}
    replays, updates = compare(Pipeline(make_config(env_id, algo=algo, **sections)), monkeypatch, 6)
    assert replays >= updates - 2 >= 8


def test_nested_spaces(monkeypatch):
    observation = Dict(a=MultiDiscrete([3, 4]), b=Box(-9, 9, (2, 2), np.int16), c=MultiBinary(3))
    action = Dict(a=Discrete(3), b=Box(-1, 1, (2,)), c=MultiBinary(2), d=MultiDiscrete([2, 3]))
    pipeline, _ = pipeline_on(observation, action, algo=STEADY, model=NORMALIZED)
    assert compare(pipeline, monkeypatch, 4) == (4, 4)


def test_a_table_with_quantiles_and_averaged_weights(monkeypatch):
    algo = STEADY | {"name": "dqn", "replay_start_steps": 1, "minibatch_steps": 16}
    algo |= {"replay_ratio": 2, "quantiles": 4, "gap_weight": 0.5, "average_updates": 3}
    model = NORMALIZED | {"encoder": "rows", "layer_norm": True}
    pipeline, _ = pipeline_on(Box(-1, 1, (3, 2)), Discrete(3), algo=algo, model=model)
    replays, updates = compare(pipeline, monkeypatch, 5)
    assert replays >= updates - 2 >= 4


@pytest.mark.parametrize("reward", [1e9, torch.nan])
def test_a_glitch_is_handled_as_in_torch_and_the_graph_goes_on(reward, monkeypatch):
    def spoil(number, batch):
        if number == 5:
            batch.rewards[2, 1], batch.valid[2, 1] = reward, True
        return batch

    connectors = {"batch": [] if reward is torch.nan else ["scale_rewards"]}
    config = make_config(algo=STEADY, model=NORMALIZED, connectors=connectors)
    replays, _ = compare(Pipeline(config), monkeypatch, 9, spoil)
    assert replays >= 7


def test_a_users_algorithm_is_not_captured_as_its_python_code_must_run_each_time():
    config = make_config(algo={"name": "tests.support.two_optimizers:FollowsCritic"})
    assert Pipeline(config).train(2).trainer.replays == 0


OWN = "tests.support.traceable:"


@pytest.mark.parametrize(
    ("algo", "encoder", "is_replayed"),
    [
        ({"name": OWN + "Reinforce"}, "Gated", True),
        ({"name": "ppo", "epochs": 1}, "Gated", True),
        ({"name": "ppo", "epochs": 1}, "Inheriting", False),
        ({"name": "ppo", "epochs": 1}, "Branching", False),
        ({"name": OWN + "Decaying"}, "Gated", False),
    ],
)
def test_a_users_code_is_replayed_if_it_says_so_and_can_be(algo, encoder, is_replayed, monkeypatch):
    model = NORMALIZED | {"encoder": OWN + encoder}
    config = make_config(algo=STEADY | {"minibatch_steps": 16} | algo, model=model)
    replays, updates = compare(Pipeline(config), monkeypatch, 4)
    assert replays == (updates if is_replayed else 0)


def test_a_users_noise_is_never_frozen_in_a_graph():
    config = make_config(algo={"name": OWN + "Noisy"})
    assert Pipeline(config).train(2).trainer.replays == 0


def test_the_recipes_network_whose_muon_steps_are_part_of_the_graph(monkeypatch):
    algo = STEADY | {"name": "ppo", "epochs": 2, "minibatch_steps": 64, "optimizer": "muon"}
    model = NORMALIZED | {"activation": "elu", "layer_norm": True, "shared": False}
    pipeline = Pipeline(make_config("Pendulum-v1", 16, 8, algo=algo, model=model))
    replays, updates = compare(pipeline, monkeypatch, 3)
    assert replays == updates == 12


def test_a_batch_of_one_step_has_no_advantage_for_rounding_to_decide(monkeypatch):
    config = make_config(steps=1, envs=1, algo=STEADY, model={"core": "gtrxl"})
    pipeline = Pipeline(config)
    assert compare(pipeline, monkeypatch, 12) == (12, 12)
    assert pipeline.train(1).stats.updates[0]["policy_loss"] == pytest.approx(0, abs=1e-3)
