"""Sizes are refused before they are allocated."""

import resource
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence
from torch.testing import assert_close

from pronk.acting.step import PolicyStep
from pronk.algorithms.size_limits import check_sizes
from pronk.config.loading import parse_config
from pronk.connectors.outputs import spaces_after
from pronk.data.chunk import blank_chunk
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError
from pronk.models.actions import ActionLayout
from pronk.models.inputs import Inputs
from pronk.models.layers import fill_orthogonal
from pronk.models.sizes import NetworkSize, input_layouts, policy_width
from pronk.models.trunk import Trunk
from pronk.wire.chunks import ChunkDecoder
from tests.support.pipeline import pipeline_on

VECTOR, TWO = Box(0, 1, (4,)), Discrete(2)
FULL_HD = Box(0, 255, (1080, 1920, 3), np.uint8)
IMAGE = Box(0, 255, (64, 72, 3), np.uint8)
RAGGED = MultiDiscrete([100_000] + [2] * 100_000)


@pytest.fixture(autouse=True)
def laptop(monkeypatch):
    monkeypatch.setattr("pronk.host.resources.usable_memory", lambda: 8 * 2**30)


def config_with(settings):
    return parse_config("", "test", {"env.id": "X", "learner.device": "cpu", **settings})


def start_services(config, spaces):
    step = PolicyStep(config, spaces)
    blank_chunk(step.spaces, step.network, config.algo.unroll_steps, config.actors.envs_per_actor)
    ChunkDecoder(config, step.spaces, step.network)


@pytest.mark.parametrize(
    ("observation", "action", "settings", "message"),
    [
        (FULL_HD, TWO, {}, "1,013,.* parameters.*resize"),
        (FULL_HD, TWO, {"model.layers": [1]}, "a chunk would take 1.6 GiB.*resize"),
        (VECTOR, RAGGED, {}, "10,000,100,000"),
        (Discrete(10**7), TWO, {}, "640,004,.* parameters.*observation space"),
        (VECTOR, Discrete(10**7), {}, "640,0.* parameters"),
        (VECTOR, TWO, {"model.layers": [1e6, 1e6]}, "lower model.layers"),
        (VECTOR, TWO, {"model.value_layers": [4096] * 999}, "lower model.value_layers"),
        (VECTOR, TWO, {"model.parts.observation.layers": [1e9]}, "model.parts.observation.layers"),
        (IMAGE, TWO, {"model.convolutions": [[1e5, 3, 9], [1e5, 3, 9]]}, "model.convolutions"),
        (IMAGE, TWO, {"model.encoder": "resnet", "model.resnet_channels": [1e5]}, "resnet_chan"),
        (VECTOR, TWO, {"model.core": "lstm", "model.core_size": 1e5}, "model.core_size"),
        (VECTOR, TWO, {"model.core": "gtrxl", "model.gtrxl.memory_steps": 1e9}, "memory_steps"),
        (VECTOR, TWO, {"algo.batch_steps": 1e9}, "GiB of memory.*algo.batch_steps"),
        (VECTOR, TWO, {"algo.max_lag": 1e9}, "GiB of memory.*algo.max_lag"),
        (VECTOR, TWO, {"algo.unroll_steps": 1e8, "algo.batch_steps": 16e8}, "algo.unroll_steps"),
        (VECTOR, TWO, {"algo.name": "appo", "algo.epochs": 1e7}, "algo.epochs"),
        (VECTOR, TWO, {"algo.name": "dqn", "algo.minibatch_steps": 1e9}, "algo.minibatch_steps"),
    ],
)
def test_the_launcher_and_the_services_both_refuse(observation, action, settings, message):
    config, spaces = config_with(settings), EnvSpaces(observation, action)
    with pytest.raises(InputError, match=message):
        check_sizes(config, spaces.parts())
    with pytest.raises(InputError, match=message):
        start_services(config, spaces)


@pytest.mark.parametrize(
    ("connector", "message"),
    [
        ({"name": "frame_stack", "frames": 1e9}, "lower `frames`"),
        ({"name": "resize", "size": 1e6}, "3,000,000,000,000 elements.*lower `size`"),
    ],
)
def test_a_connector_refuses_a_huge_output(connector, message):
    config, spaces = config_with({"connectors.observations": [connector]}), EnvSpaces(IMAGE, TWO)
    with pytest.raises(InputError, match=message):
        check_sizes(config, spaces.parts())
    with pytest.raises(InputError, match=message):
        PolicyStep(config, spaces)


def test_the_launcher_foresees_the_spaces_that_built_in_connectors_give():
    names = ["resize", "grayscale", "frame_stack", "previous_action", "previous_reward"]
    config = config_with({"connectors.observations": names})
    spaces = EnvSpaces(Dict(image=IMAGE, cell=Discrete(5)), TWO)
    foreseen = spaces_after(config.connectors.observations, spaces.parts())
    assert foreseen == PolicyStep(config, spaces).spaces
    assert foreseen.observations["image"].shape == (4, 84, 84, 1)


def test_resized_full_hd_frames_are_accepted_and_a_policy_ignores_the_size_of_batches():
    config, spaces = config_with({"connectors.observations": ["resize"]}), EnvSpaces(FULL_HD, TWO)
    check_sizes(config, spaces.parts())
    start_services(config, spaces)
    assert PolicyStep(config_with({"algo.batch_steps": 1e9}), EnvSpaces(VECTOR, TWO)).network


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"encoder": "resnet", "core": "gru", "shared": False, "policy_layers": [300]},
        {"encoder": "small", "core": "gtrxl", "core_size": 128, "gtrxl": {"layers": 2}},
        {"core": "lstm", "parts": {"cell": {"layers": [200]}, "image": {"encoder": "mlp"}}},
    ],
)
def test_the_count_of_parameters_is_the_networks_less_its_biases(model):
    config = config_with({"model": model, "connectors.observations": ["frame_stack"]})
    action = Dict(move=MultiDiscrete([90, 7]), press=MultiBinary(3), turn=VECTOR)
    step = PolicyStep(config, EnvSpaces(Dict(image=IMAGE, cell=Discrete(500)), action))
    assert policy_width(step.spaces.actions) == 97 + 6 + 4
    layouts = input_layouts(config.model, step.spaces)
    assert layouts == step.network.inputs.layouts
    size = NetworkSize(config.model, layouts, policy_width(step.spaces.actions))
    real = sum(x.numel() for x in step.network.parameters())
    assert 0.99 * real < size.parameters.total() <= real


@pytest.mark.parametrize("core", ["none", "lstm", "gru", "gtrxl"])
@pytest.mark.parametrize(
    ("observation", "encoder"),
    [
        *((IMAGE, name) for name in ("auto", "small", "compact", "nature", "resnet", "mlp")),
        (Box(0, 1, (10, 10, 4), bool), "grid"),
        (Box(0, 1, (5, 3)), "rows"),
        (Sequence(VECTOR), "auto"),
    ],
)
def test_the_count_is_exactly_the_weights_of_a_trunk_on_the_meta_device(observation, encoder, core):
    model = config_with({"model": {"encoder": encoder, "core": core}}).model
    inputs = Inputs(model, EnvSpaces(observation, TWO).parts())
    with torch.device("meta"):
        trunk = Trunk(model, inputs, "")
    real = sum(x.numel() for x in trunk.parameters() if x.ndim > 1)
    assert NetworkSize(model, inputs.layouts).parameters.total() == real


def test_a_ragged_multi_discrete_is_each_elements_own_distribution():
    counts = np.array([[2, 3000, 5], [1, 7, 2]])
    layout = ActionLayout(EnvSpaces(VECTOR, MultiDiscrete(counts)).parts(), 0.0)
    assert max(x.numel() for x in layout.buffers()) <= counts.sum()
    logits, others = torch.randn(2, 4, 3, layout.width)
    each, other = (
        [torch.distributions.Categorical(logits=x) for x in y.split(counts.ravel().tolist(), -1)]
        for y in (logits, others)
    )
    joint, actions = layout(logits), [x.sample() for x in each]
    assert_close(joint.mode()["action"].flatten(2), torch.stack([x.mode for x in each], -1))
    assert_close(
        joint.log_prob({"action": torch.stack(actions, -1).view(4, 3, 2, 3)}),
        sum(x.log_prob(action) for x, action in zip(each, actions, strict=True)),
    )
    assert_close(joint.entropy(), sum(x.entropy() for x in each))
    assert_close(joint.kl(layout(others)), sum(map(torch.distributions.kl_divergence, each, other)))


def test_a_ragged_multi_discrete_trains():
    space = MultiDiscrete([2000] + [2] * 2000)
    pipeline, _ = pipeline_on(space, space)
    batch = pipeline.train(1).next_batch()
    log_probs = pipeline.network.unroll(batch).policy.log_prob(batch.actions)
    assert_close(log_probs, batch.log_probs, rtol=1e-5, atol=1e-3)


def test_a_matrix_too_large_for_qr_gets_the_scale_of_an_orthogonal_one(monkeypatch):
    monkeypatch.delattr(torch.nn.init, "orthogonal_")
    fill_orthogonal(weight := torch.empty(3000, 4000), gain=2)
    assert_close(weight.norm(dim=1), torch.full([3000], 2.0), rtol=0.1, atol=0)


def test_ulimit_counts_as_the_memory_and_the_check_loads_no_torch():
    program = """
import atexit, sys
from gymnasium.spaces import Discrete
from pronk.config.loading import load_config
from pronk.algorithms.size_limits import check_sizes
from pronk.data.spaces import EnvSpaces
atexit.register(lambda: print("torch" in sys.modules))
check_sizes(load_config("cartpole", {"algo.max_lag": 1e5}), EnvSpaces(*[Discrete(2)] * 2).parts())
"""
    done = subprocess.run(
        [sys.executable, "-c", program],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
    )
    assert "there is 2.0 GiB; lower algo.batch_steps or algo.max_lag" in done.stderr
    assert done.stdout == "False\n"
