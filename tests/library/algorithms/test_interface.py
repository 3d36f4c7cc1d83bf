"""An update is one fixed sequence of tensor operations, and an algorithm may own several."""

import json

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

import pronk
from pronk_learner.training.trainer import Trainer
from tests.support import processes
from tests.support.pipeline import CPU, Pipeline, checkpoint_of, make_config

COIN = "tests.support.glitches:Coin"
TWO_OPTIMIZERS = "tests.support.two_optimizers:FollowsCritic"
FALLING = [[0, 0.01], [1000, 0.001]]


class Trace(TorchDispatchMode):
    """Records each operation with its tensors' shapes and all its other arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        given = tree_map(lambda x: x.shape if torch.is_tensor(x) else x, (args, kwargs))
        self.calls.append((function, given))
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("name", "optimizer", "core"),
    [
        ("impala", "muon", "gtrxl"),
        ("appo", "rmsprop", "none"),
        ("ppo", "adam", "none"),
        ("a3c", "adam", "none"),
        ("dqn", "adam", "none"),
        (TWO_OPTIMIZERS, "adam", "none"),
    ],
)
def test_an_update_is_the_same_operations_whatever_the_data_and_the_step(name, optimizer, core):
    """It runs on meta tensors, whose values can't be read."""
    algo = {"name": name, "optimizer": optimizer, "lr": FALLING, "minibatch_steps": 16}
    algo |= {"replay_start_steps": 1} if name == "dqn" else {}
    algo |= {} if name in ("dqn", TWO_OPTIMIZERS) else {"entropy_weight": FALLING}
    pipeline = Pipeline(make_config(algo=algo, model={"core": core, "normalize_values": True}))
    trainer, traces = Trainer(pipeline.config, pipeline.spaces, torch.device("meta"), None), []
    for steps in (0, 300, 700):
        batch, random = pipeline.next_batch(), np.random.default_rng(steps)
        minibatch = next(pipeline.trainer.algorithm.minibatches(batch, steps, random))
        on_device = tree_map(lambda x: x.to("meta") if torch.is_tensor(x) else x, minibatch)
        trainer.algorithm.schedule_tensors.at(steps)
        with Trace() as trace:
            trainer.algorithm.update_step(on_device, steps, trainer.optimizers)
        traces.append(trace.calls)
    assert len(traces[0]) > 50
    assert traces[0] == traces[1] == traces[2]


def test_a_schedule_is_one_tensor_that_follows_the_steps():
    algorithm = Pipeline(make_config(algo={"entropy_weight": FALLING})).trainer.algorithm
    weight = algorithm.scheduled("entropy_weight", 0)
    assert algorithm.scheduled("entropy_weight", 500) is weight
    assert weight.item() == pytest.approx(0.0055)


def test_a_second_network_and_its_optimizer_are_saved_but_not_published():
    pipeline = Pipeline(make_config(COIN, algo={"name": TWO_OPTIMIZERS})).train(3)
    trainer, batch = pipeline.trainer, pipeline.next_batch()
    resumed = Trainer(
        pipeline.config, pipeline.spaces, CPU, checkpoint_of(trainer, pipeline.config)
    )
    (update,), (again,) = (x.train(batch, 3, 96).updates for x in (trainer, resumed))
    assert update == again
    assert update.keys() == {"loss", "lr", "grad_norm", "critic_grad_norm", "critic_loss"}
    assert_close(resumed.training_state(), trainer.training_state(), rtol=0, atol=0)
    assert trainer.training_state()["optimizers.critic.bias.step"] == 4
    assert not [name for name in trainer.weights() if "critic" in name or "value" in name]


@pytest.mark.long
def test_a_policy_with_no_value_function_trains_plays_and_exports(tmp_path):
    settings = {"algo": {"name": TWO_OPTIMIZERS, "lr": 0.01}, "stop.steps": 40_000}
    pronk.train(COIN, settings, run := tmp_path / "run", quiet=True)
    assert json.loads(processes.pronk("eval", run, "--json").stdout)["return_mean"] > 7.5
    exported = processes.pronk("export", run, "--output", tmp_path / "policy.onnx").stdout
    assert ("out action" in exported, "out value" in exported) == (True, False)
    with pytest.raises(pronk.InputError, match="has no value function"):
        pronk.load_policy(run).value([0, 1])
