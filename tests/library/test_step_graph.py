"""A built-in policy is loaded as a graph, which must act as its modules do in torch."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple

import pronk
from pronk.accel.any_batch import model_for_any_batch
from pronk.accel.nodes import UntraceableError
from pronk.accel.onnx_messages import onnx
from pronk.accel.session import plain_session
from pronk.accel.tracer import Tracer
from pronk.acting.inference import Given
from pronk.acting.named_step import NamedStep, trace_step
from pronk.acting.step import PolicyStep
from pronk.acting.step_graph import part_name
from pronk.acting.torch_inference import TorchInference
from pronk.data.spaces import EnvSpaces
from pronk.policy import Policy
from pronk.runs.directory import RunDirectory
from tests.support.pipeline import Pipeline, make_config, pipeline_on
from tests.support.processes import pronk as command

NUMBERS, CAMERA = Box(-1, 1, (5,)), Box(0, 255, (30, 28, 3), np.uint8)
FOR_IMAGES = ["grayscale", {"name": "resize", "size": 24}, "frame_stack"]
CASES = [
    (NUMBERS, Discrete(7), {"activation": "gelu", "layer_norm": True}, []),
    (NUMBERS, Box(10, 20, (2,)), {"core": "lstm"}, ["previous_action", "previous_reward"]),
    (Discrete(7), MultiDiscrete([2, 3, 200, 2]), {"core": "gtrxl"}, []),
    (Dict(a=Box(0, 1, ()), b=MultiBinary(7)), MultiBinary(5), {"core": "gru"}, []),
    (CAMERA, Tuple([Discrete(3, start=2), Box(0, 9, (2,), np.int32)]), {}, FOR_IMAGES),
    (Box(0, 5, (7, 7, 3), np.uint8), Box(0, 1, (), np.float64), {}, []),
    (Text(8), Discrete(2), {}, []),
    (Sequence(Box(0, 1, (3,))), Discrete(2), {}, []),
]


@pytest.mark.parametrize(("observation", "action", "model", "connectors"), CASES)
def test_it_acts_as_torch_does_on_a_batch_of_any_size(
    tmp_path, observation, action, model, connectors
):
    sections = {
        "model": {"normalize_observations": True, "normalize_values": True, **model},
        "connectors": {"observations": connectors},
        "algo": {"lr": 1e-2},
    }
    policy = pipeline_on(observation, action, **sections)[0].train(2).saved_policy(tmp_path)
    assert policy.graph
    both = policy.inference, TorchInference(policy.step)
    named, random = NamedStep(policy.step), np.random.default_rng(0)
    for count in (1, 4, 70):
        states = [{}, {}]
        for t in range(4):
            example = named.example(count, random)
            names = policy.spaces.parts().observations
            parts = {x: example[part_name("observation", x)].numpy() for x in names}
            step = parts, random.random(count) < (0.3 if t else 1), random.normal(size=count)
            results = []
            for i, inference in enumerate(both):
                given = Given(*step, states[i])
                actions, states[i] = inference.choose(given, deterministic=True)
                results.append({**actions, "value": inference.value(given)})
            torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("env_id", "algo"),
    [
        ("Acrobot-v1", {"lr": 0.03}),
        ("Acrobot-v1", {"name": "dqn", "epsilon": 0.5}),
        ("Pendulum-v1", {}),
        ("Pendulum-v1", {"name": "sac"}),
    ],
)
def test_it_samples_from_the_same_distribution_as_torch(tmp_path, env_id, algo):
    policy = Pipeline(make_config(env_id, algo=algo)).train(3).saved_policy(tmp_path)
    given = Given(
        {"observation": np.full((20_000, *policy.observation_space.shape), 0.3, "f")},
        None,
        None,
        {},
    )
    moments = []
    for inference in policy.inference, TorchInference(policy.step):
        inference.seed(0)
        actions = inference.choose(given, deterministic=False)[0]["action"]
        moments.append([actions.mean(), actions.std()])
    assert moments[0] == pytest.approx(moments[1], abs=0.05)
    assert moments[0][1] > 0.1


def test_sampling_follows_numpys_seed_until_the_policy_has_its_own(tmp_path):
    policy = Pipeline(make_config()).saved_policy(tmp_path)

    def actions(seed):
        np.random.seed(seed)
        return policy.predict(np.zeros((100, 4)))[0].tolist()

    assert actions(1) == actions(1) != actions(2)
    policy.seed(0)
    first = actions(1)
    policy.seed(0)
    assert actions(2) == first


def test_threads_and_copies_of_a_policy_give_each_observation_its_own_value(tmp_path):
    policy = Pipeline(make_config()).train(2).saved_policy(tmp_path)
    observations = np.random.default_rng(0).normal(size=(500, 4))
    expected = policy.value(observations)
    with ThreadPoolExecutor(4) as threads:
        found = [*threads.map(copy.deepcopy(policy).value, observations)]
    assert found == pytest.approx(expected, abs=1e-5)


def general_model(function):
    def trace(count):
        x = torch.randn(count, 4)
        tracer = Tracer({"x": x}, has_state=False)
        tracer.run(lambda: {"y": function(x)})
        return tracer

    return model_for_any_batch({5: trace(5), 7: trace(7)}, [])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.flip(1),
        lambda x: x[:, ::3] + torch.ones(len(x), 2),
        lambda x: torch.stack([x, 2 * x])[1] + 1,
        lambda x: x[:, None].expand(-1, 3, -1).clone(),
    ],
)
def test_shapes_and_indexes_follow_the_batch(function):
    session = plain_session(general_model(function), threads=1)
    for count in (1, 2, 9):
        x = torch.randn(count, 4)
        torch.testing.assert_close(session.run(None, {"x": x.numpy()})[0], function(x).numpy())


@pytest.mark.parametrize(
    "function", [lambda x: x / len(x), lambda x: x.exp() if len(x) > 5 else -x]
)
def test_other_uses_of_the_batchs_size_are_refused(function):
    with pytest.raises(UntraceableError, match="size of the batch"):
        general_model(function)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    settings = {"stop.steps": 500, "actors.count": 1, "model.core": "gru"}
    pronk.train("cartpole", settings, folder, quiet=True)
    return folder


def test_a_trained_policy_predicts_evaluates_and_exports_without_torch(run, tmp_path):
    code = (
        "import sys, pronk; run, file = sys.argv[1:]; policy = pronk.load_policy(run); "
        "policy.predict([0, 0, 0, 0]); policy.export(file); pronk.evaluate(run); "
        "print('torch' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", code, run, tmp_path / "policy.onnx"])
    assert said.strip() == b"False"
    assert (
        "next_state.core.hidden: float [batch, 64]"
        in command("export", run, "--output", tmp_path / "a.onnx").stdout
    )


def test_a_graph_that_names_a_file_is_neither_run_nor_exported(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret").write_bytes(bytes(1024))
    checkpoint = RunDirectory(run).checkpoints.load()
    model = onnx.ModelProto.FromString(checkpoint.graphs[0])
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.ClearField("raw_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="secret")
    policy = Policy(replace(checkpoint, graphs=[model.SerializeToString()]))
    for use in lambda: policy.predict([0, 0, 0, 0]), lambda: policy.export("policy.onnx"):
        with pytest.raises(pronk.InputError, match="can't load the checkpoint's graph"):
            use()
    assert not (tmp_path / "policy.onnx").exists()


def test_tracing_neither_samples_nor_seeds_the_observation_space(tmp_path):
    largest = np.finfo(np.float64).max  # Gymnasium can't sample from such a Box.
    config = make_config()
    spaces = EnvSpaces(Box(-largest, largest, (2,), np.float64), Discrete(2))
    assert trace_step(PolicyStep(config, spaces))
    Pipeline(config).saved_policy(tmp_path)
    first, second = (pronk.load_policy(tmp_path).observation_space.sample() for _ in range(2))
    assert (first != second).all()


def test_an_empty_batch_and_a_negative_seed_are_accepted(tmp_path):
    policy = Pipeline(make_config()).saved_policy(tmp_path)
    policy.seed(-1)
    assert policy.predict(np.zeros((0, 4)), episode_start=[])[0].shape == (0,)
