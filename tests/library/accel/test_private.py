"""Pronk trains on a torch in which any private name has gone, or takes other arguments."""

import ast
import re
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils import _python_dispatch

from pronk.accel import layers, private
from pronk.accel.captured import Captured
from pronk.models.precision import has_bfloat16
from pronk_learner.ingest.graphs import graph_answers
from pronk_learner.training.trainer import Trainer
from tests.support.pipeline import CPU, Pipeline, make_config

ROOT = Path(__file__).parents[3]
FENCE = ROOT / "pronk/accel/private.py"

# With a large eps, an optimizer doesn't turn the rounding of a tiny gradient into a whole step.
ADAM = "CartPole-v1", {"name": "impala", "optimizer": "adam", "adam": {"eps": 1e-3}}
RMSPROP = "CartPole-v1", {"name": "impala", "optimizer": "rmsprop", "rmsprop": {"eps": 1e-2}}
SAC = "Pendulum-v1", {"name": "sac", "replay_start_steps": 1, "minibatch_steps": 16}
OWN = "CartPole-v1", {"name": "tests.support.two_optimizers:FollowsCritic"}
KERNELS = {
    "_fused_adam_": ADAM,
    "_foreach_add_": ADAM,
    "_foreach_addcdiv_": RMSPROP,
    "_foreach_addcmul_": RMSPROP,
    "_foreach_mul": RMSPROP,
    "_foreach_mul_": RMSPROP,
    "_foreach_sqrt": RMSPROP,
    "_foreach_sub_": RMSPROP,
    "_foreach_lerp_": SAC,
    "_foreach_norm": OWN,
}


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(private, "_unusable", set())
    private.can_intercept.cache_clear()
    yield
    private.can_intercept.cache_clear()


class Without:
    """Stands in for a namespace that would make a deleted attribute again."""

    def __init__(self, namespace, name):
        self._namespace, self._name = namespace, name

    def __getattr__(self, name):
        if name == self._name:
            raise AttributeError(name)
        return getattr(self._namespace, name)


@pytest.fixture(params=["missing", "other arguments"])
def spoil(request, monkeypatch):
    def spoil(owner, name):
        if request.param == "other arguments":
            monkeypatch.setattr(owner, name, lambda *, new_argument: None)
        elif owner in (torch.ops.aten, torch.ops.mkldnn):
            monkeypatch.setattr(torch.ops, owner.name, Without(owner, name))
        else:
            monkeypatch.delattr(owner, name)

    return spoil


def missing_attribute(name):
    def read(self):
        raise AttributeError(name)

    return property(read, lambda self, value: None)


def assert_one_warning(caplog, name):
    (warning,) = (x.getMessage() for x in caplog.records if x.levelname == "WARNING")
    assert re.match(f"{name} doesn't work .* uses plain torch", warning)


def trained(pipeline, batches):
    trainer = Trainer(pipeline.config, pipeline.spaces, CPU, None)
    for number, batch in enumerate(batches):
        trainer.train(batch, number, 32 * number)
    return trainer


def pipeline_and_batches(env_id, algo):
    pipeline = Pipeline(make_config(env_id, algo=algo))
    batches = [pipeline.next_batch() for _ in range(3)]
    if env_id == "CartPole-v1":  # The update on this batch must be skipped.
        batches[1].rewards[:] = torch.nan
    return pipeline, batches


@pytest.mark.parametrize("name", KERNELS)
def test_without_a_kernel_the_updates_are_the_same(name, spoil, caplog, monkeypatch):
    monkeypatch.setattr(Captured, "enable", lambda self, device: None)
    pipeline, batches = pipeline_and_batches(*KERNELS[name])
    wanted = trained(pipeline, batches)
    caplog.clear()
    spoil(torch, name)
    found = trained(pipeline, batches)
    assert caplog.text.count("uses plain torch") == caplog.text.count(f"{name} doesn't work") == 1
    assert_close(found.weights(), wanted.weights(), rtol=1e-3, atol=1e-4)
    assert_close(found.training_state(), wanted.training_state(), rtol=1e-3, atol=1e-4)


def test_every_list_kernel_in_the_source_is_tested():
    used = {x for path in sources() for x in re.findall(r'for_each\(\s*"(\w+)"', path.read_text())}
    assert {f"_foreach_{x}" for x in used} == KERNELS.keys() - {"_fused_adam_"}


def assert_trains_without_graphs(change_torch, caplog):
    pipeline = Pipeline(make_config(ADAM[0], algo=ADAM[1]))
    batches = [pipeline.next_batch() for _ in range(2)]
    wanted = trained(pipeline, batches)
    private.can_intercept.cache_clear()
    change_torch()
    found = trained(pipeline, batches)
    assert (wanted.replays, found.replays) == (2, 0)
    for name, weight in found.weights().items():  # `assert_close` imports the hidden names.
        assert torch.allclose(weight, wanted.weights()[name], rtol=1e-3, atol=1e-4)
    answer = graph_answers(pipeline.config, pipeline.spaces, pipeline.network)[False]
    assert "tracer doesn't work with torch" in answer.reason
    assert_one_warning(caplog, "TorchDispatchMode")


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (_python_dispatch, "TorchDispatchMode"),
        (torch._C, "DispatchKey"),
        (torch._C, "_dispatch_has_kernel_for_dispatch_key"),
    ],
)
def test_without_a_name_of_the_tracers_all_use_torch(owner, name, spoil, caplog):
    assert_trains_without_graphs(lambda: spoil(owner, name), caplog)


@pytest.mark.parametrize("name", ["_op_dk", "overloadpacket", "is_view", "tags"])
def test_without_an_attribute_of_operations_all_use_torch(name, monkeypatch, caplog):
    def hide():
        monkeypatch.setattr(torch._ops.OpOverload, name, missing_attribute(name), raising=False)

    assert_trains_without_graphs(hide, caplog)


def test_without_the_dispatch_module_all_use_torch(monkeypatch, caplog):
    assert_trains_without_graphs(
        lambda: monkeypatch.setitem(sys.modules, _python_dispatch.__name__, None), caplog
    )


@pytest.mark.parametrize(
    ("owner", "name"), [(torch.ops.mkldnn, "_linear_pointwise"), (torch.ops.aten, "tanh_backward")]
)
def test_without_an_operator_a_layer_has_the_same_gradients(
    owner, name, spoil, monkeypatch, caplog
):
    monkeypatch.setattr(layers, "ONEDNN_IS_FASTER", True)
    linear, given = layers.WideLinear(600, 200), torch.randn(150, 600, requires_grad=True)
    wanted = torch.autograd.grad(nn.Linear.forward(linear, given).tanh().sum(), given)
    spoil(owner, name)
    assert_close(torch.autograd.grad(layers.Tanh()(linear(given)).sum(), given), wanted)
    assert_one_warning(caplog, name)


def test_wrong_shapes_are_not_blamed_on_torch(caplog):
    with pytest.raises(RuntimeError):
        private.onednn_linear(torch.ones(2, 3), torch.ones(4, 5), None)
    assert not caplog.records


@pytest.mark.parametrize("kind", ["forward_pre", "forward", "backward_pre", "backward"])
def test_without_a_table_of_hooks_a_chain_calls_its_layers(kind, caplog):
    class Doubling(nn.Module):
        def __call__(self, given):
            return 2 * given

    layer = Doubling()
    delattr(layer, f"_{kind}_hooks")
    assert layers.Chain(layer, layer).forward(torch.ones(())) == 4
    assert_one_warning(caplog, "the hooks of nn.Module")


def test_without_the_test_for_bfloat16_a_cpu_uses_float32(spoil, caplog):
    spoil(torch.cpu, "_is_avx512_bf16_supported")
    assert [has_bfloat16(CPU), has_bfloat16(CPU)] == [False, False]
    assert_one_warning(caplog, "_is_avx512_bf16_supported")


def sources():
    return [path for folder in ("pronk", "services") for path in (ROOT / folder).rglob("*.py")]


def private_uses(code):
    """The paths in `code` to private parts of torch, and the private attributes of its classes."""
    tree, imported, paths = ast.parse(code), {}, []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths += [prefix + x.name for x in node.names]
            imported |= {x.asname or x.name: prefix + x.name for x in node.names}
    attributes = [x for x in ast.walk(tree) if isinstance(x, ast.Attribute)]
    for node in attributes:
        first, _, rest = ast.unparse(node).partition(".")
        paths.append(f"{imported.get(first, first)}.{rest}")
    found = {x for x in paths if re.match(r"torch(\.\w+)*\.(_(?!_)|ops\b)", x)}

    of_torch = {x for x in (*dir(nn.Module()), *dir(torch.Tensor)) if re.match("_[a-z]", x)}
    own = {x.attr for x in attributes if isinstance(x.ctx, ast.Store)}
    own |= {x.name for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)}
    return found | ({x.attr for x in attributes} & (of_torch - own))


@pytest.mark.parametrize(
    "code",
    [
        "torch._foreach_add_(a, b)",
        "torch.ops.aten.mm(a, b)",
        "from torch.utils._pytree import tree_map",
        "from torch import _C",
        "import torch._dynamo",
        "from torch.nn import functional as f; f._threshold(x)",
        "layer._forward_hooks",
        "self._modules.values()",
        "tensor._base",
    ],
)
def test_a_private_use_is_noticed(code):
    assert private_uses(code)


def test_only_one_file_uses_private_parts_of_torch():
    uses = {path: private_uses(path.read_text()) for path in sources()}
    assert uses.pop(FENCE)
    assert {path: names for path, names in uses.items() if names} == {}
