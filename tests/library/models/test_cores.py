import pytest
import torch
from torch.testing import assert_close

from pronk.config.model import ModelConfig
from pronk.data.tensors import cleared
from pronk.models.core import build_core
from tests.support.pipeline import Pipeline, make_config, toy

CORES = ["lstm", "gru", "gtrxl"]


def make(name, layers=2):
    config = ModelConfig(core=name, core_size=8, gtrxl={"layers": layers, "memory_steps": 3})
    core = build_core(config, 5).double()
    for parameter in core.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return core


def zeros(core, count):
    return {n: torch.zeros(count, *shape).double() for n, shape in core.state_shapes.items()}


def stepwise(core, inputs, starts, state):
    """As an actor runs it."""
    outputs = []
    for now, start in zip(inputs, starts, strict=True):
        output, state = core(now[None], torch.zeros_like(start[None]), cleared(state, start))
        outputs.append(output)
    return torch.cat(outputs), state


@pytest.mark.parametrize("name", CORES)
@pytest.mark.parametrize("rate", [0, 0.15, 0.6, 1])
@pytest.mark.parametrize("steps", [1, 2, 11])
def test_whole_chunks_equal_single_steps_wherever_episodes_start(name, rate, steps):
    core, inputs, starts = make(name), torch.randn(22, 6, 5).double(), torch.rand(22, 6) < rate
    expected, _ = stepwise(core, inputs, starts, zeros(core, 6))
    state, outputs = zeros(core, 6), []
    for chunk in zip(inputs.split(steps), starts.split(steps), strict=True):
        output, state = core(*chunk, state)
        outputs.append(output)
    assert_close(torch.cat(outputs), expected)


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_so_do_their_gradients(name):
    core, inputs, starts = make(name), torch.randn(9, 4, 5).double(), torch.rand(9, 4) < 0.3
    state = {n: torch.randn_like(x) for n, x in zeros(core, 4).items()}
    whole, single = (
        torch.autograd.grad(run(inputs, starts, state)[0].square().sum(), [*core.parameters()])
        for run in (core, lambda *given: stepwise(core, *given))
    )
    assert_close(whole, single)


@pytest.mark.parametrize(
    ("name", "layers", "reach"), [("lstm", 1, 9), ("gru", 1, 9), ("gtrxl", 1, 3), ("gtrxl", 2, 6)]
)
def test_a_step_depends_on_just_its_own_episodes_past_within_the_window(name, layers, reach):
    core, inputs = make(name, layers), torch.randn(14, 2, 5).double().requires_grad_()
    starts = torch.zeros(14, 2, dtype=torch.bool)
    starts[3, 0] = True
    outputs, _ = core(inputs, starts, zeros(core, 2))
    (gradient,) = torch.autograd.grad(outputs[12, 0].square().sum(), inputs)
    assert gradient.any(-1).nonzero().tolist() == [[t, 0] for t in range(12 - reach, 13)]


@pytest.mark.parametrize("name", CORES)
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("env_id", [toy("Counter"), toy("NextStep-v0")])
def test_a_truncation_bootstraps_with_the_state_from_before_the_reset(
    tmp_path, env_id, shared, name
):
    algo, model = {"gamma": 0.9, "trace_lambda": 0, "lr": 1e-2}, {"core": name, "shared": shared}
    pipeline = Pipeline(make_config(env_id, 4, algo=algo, model=model)).train(3)
    for _ in range(3):  # Until no episode has a state from older weights.
        pipeline.next_batch()
    policy, state = pipeline.saved_policy(tmp_path), None
    for t in range(5):
        _, state = policy.predict([t], state)
    remembering, forgetful = policy.value([5], state), policy.value([5])
    assert abs(remembering - forgetful) > 1e-4
    targets = []
    for _ in range(9):
        batch = pipeline.next_batch()
        targets += pipeline.algorithm.loss(batch, 0).value_targets[batch.truncated].tolist()
    assert targets == pytest.approx([1 + 0.9 * remembering] * 24, abs=1e-5)


def test_the_transformers_memory_travels_once_in_a_chunk():
    def size(steps):
        return Pipeline(make_config(steps=steps, model={"core": "gtrxl"})).next_message().ByteSize()

    assert 4 * 32 * 64 * 4 < size(8) < size(64) < 1.3 * size(8)


@pytest.mark.parametrize("name", CORES)
def test_a_cue_is_recalled_across_the_ends_of_chunks(name):
    env = {"kwargs": {"delay": 4, "chunk_steps": 8}, "metrics": ["right_across_chunks"]}
    model = {"core": name, "core_size": 32, "layers": [32], "gtrxl": {"memory_steps": 6}}
    config = make_config("benchmarks.cue:Cue", 8, 32, env=env, model=model, algo={"lr": 3e-3})
    pipeline = Pipeline(config)
    for _ in range(40):
        right = torch.tensor(pipeline.train(25).info[-600:])
        if right.nanmean() > 0.95:
            break
    assert right.nanmean() > 0.95
    assert 200 < right.isfinite().sum() < 400
