"""What a CUDA graph needs of an update, checked on a GPU and on meta tensors.

A CPU build of torch can't make fake CUDA tensors. Meta tensors take the same paths through Pronk's
code: they can't be mixed with the CPU's tensors, and their values can't be read.
"""

from contextlib import contextmanager
from functools import partial

import pytest
import torch
from torch import Tensor
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pronk.accel import captured
from pronk.data.tensors import Readback
from pronk_learner.training.prefetcher import HostToDevice
from pronk_learner.training.trainer import Trainer
from tests.support.pipeline import Pipeline, make_config

META, CUDA = torch.device("meta"), torch.device("cuda")
SMALL_PONG = {"env_id": "ALE/Pong-v5", "env": {"atari": {"frame_size": 24}}}
PENDULUM, TAXI = {"env_id": "Pendulum-v1"}, {"env_id": "Taxi-v4"}
TASKS = {"env_id": "CartPole-v1", "env": {"tasks": {"a": {}, "b": {"id": "CartPole-v0"}}}}
CASES = [
    (SMALL_PONG, "impala", "muon", "none", ["clip_rewards"]),
    (TASKS, "impala", "adam", "lstm", ["scale_rewards"]),
    (SMALL_PONG, "appo", "adam", "gtrxl", []),
    (PENDULUM, "ppo", "adam", "lstm", ["scale_rewards", "clip_rewards"]),
    (TAXI, "a3c", "rmsprop", "gru", ["scale_rewards"]),
    (PENDULUM, "sac", "adam", "none", ["scale_rewards"]),
    (SMALL_PONG, "dqn", "adam", "none", ["scale_rewards"]),
    (TAXI, "r2d2", "adam", "lstm", ["scale_rewards"]),
]
ALL_PAIRS = [
    pytest.param(PENDULUM, name, "adam", core, ["scale_rewards"], marks=pytest.mark.slow)
    for name in ("impala", "appo", "ppo", "a3c")
    for core in ("none", "lstm", "gru", "gtrxl")
]
every_case = pytest.mark.parametrize(
    ("task", "name", "optimizer", "core", "connectors"), CASES + ALL_PAIRS
)


def config_of(task, name, optimizer, core, connectors):
    """Each batch gives two updates, and the learning rate changes with every batch."""
    algo = {"name": name, "optimizer": optimizer, "minibatch_steps": 8, "lr": [[0, 1e-3], [200, 0]]}
    replays = name in ("dqn", "r2d2", "sac")
    algo |= {"replay_start_steps": 1, "replay_ratio": 1} if replays else {"epochs": 1}
    algo |= {"novelty_weight": 0.3} if name == "ppo" else {}
    algo |= {"quantiles": 3, "gap_weight": 0.5, "average_updates": 4} if name == "dqn" else {}
    model = {"normalize_observations": True, "normalize_values": True, "core": core}
    return make_config(**task, steps=4, algo=algo, model=model, connectors={"batch": connectors})


class Kernels(TorchDispatchMode):
    """Lists the operations of one call, as a CUDA graph would fix them.

    An operand is described by its layout and by its memory: that of an earlier operation's result,
    or memory that existed before the call, which is kept alive so that its address is not reused.
    """

    def __init__(self, kept):
        super().__init__()
        self.operations, self._made, self._kept = [], {}, kept

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        operands = tree_map_only(Tensor, self._describe, (args, kwargs))
        self.operations.append((function, operands))
        result = function(*args, **(kwargs or {}))
        given = {self._address(x) for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)}
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            if (address := self._address(tensor)) not in given:
                self._made[address] = f"result {len(self._made)}"
        return result

    def _describe(self, tensor):
        assert tensor.is_meta, "a graph can't hold a copy from the host"
        memory = self._made.get(address := self._address(tensor), address)
        return memory, tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset()

    def _address(self, tensor):
        self._kept.append(storage := tensor.untyped_storage())
        return storage._cdata


class ComparedGraph:
    """Takes the place of a CUDA graph, and fails unless a replay would do what the code does."""

    is_ready = True

    def __init__(self, function, buffers):
        self._function, self._first, self._kept = function, None, []

    def run(self, tensors):
        with Kernels(self._kept) as kernels:
            result = self._function()
        self._first = self._first or kernels.operations
        for now, first in zip(kernels.operations, self._first, strict=True):
            assert now == first
        return (result,)


def read_as_ones(readback):
    """A `Readback` of meta tensors. It is the one way in which the host may learn a value."""
    return tree_map_only(Tensor, lambda x: torch.ones_like(x, device="cpu"), readback._tree)


def trainer_and_batches(config, device, count):
    pipeline = Pipeline(config)
    batch_of = HostToDevice(pipeline.spaces, device).batch_of
    batches = [batch_of([pipeline.rollout.next_chunk()[0]]) for _ in range(count)]
    return Trainer(config, pipeline.spaces, device, None), batches


@every_case
def test_an_update_is_one_fixed_graph_with_no_host_read(
    monkeypatch, task, name, optimizer, core, connectors
):
    monkeypatch.setattr(captured, "CudaGraph", ComparedGraph)
    monkeypatch.setattr(Readback, "result", read_as_ones)
    config = config_of(task, name, optimizer, core, connectors)
    trainer, batches = trainer_and_batches(config, META, 3 if name in ("dqn", "r2d2", "sac") else 2)
    stats = [trainer.train(batch, i, 16 * i) for i, batch in enumerate(batches)]
    updates = sum(len(x.updates) for x in (*stats, trainer.finish()))
    assert trainer.replays == updates >= 4


@pytest.mark.parametrize(
    "fault",
    [
        lambda x, calls: x * calls,
        lambda x, calls: x[:calls],
        lambda x, calls: x * torch.tensor(2.0),
        lambda x, calls: x if x.any() else -x,
    ],
    ids=["a Python number that changes", "a shape that changes", "a host tensor", "a host read"],
)
def test_the_comparison_notices_what_a_replay_would_get_wrong(fault):
    calls = iter([1, 2])
    graph = ComparedGraph(lambda x=torch.ones(3, device=META): fault(x, next(calls)), [])  # noqa: B008
    with pytest.raises((AssertionError, RuntimeError)):
        list(map(graph.run, [[], []]))


@contextmanager
def refusing_waits():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.gpu
@pytest.mark.parametrize(("task", "name", "optimizer", "core", "connectors"), CASES)
def test_a_cuda_graph_makes_the_same_updates_and_never_waits(
    monkeypatch, task, name, optimizer, core, connectors
):
    # Muon would magnify the differences between two runs of a convolution's fastest gradient.
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    config = config_of(task, name, optimizer, core, connectors)
    graphed, batches = trainer_and_batches(config, CUDA, 8)
    monkeypatch.setattr(captured.Captured, "enable", lambda self, device: None)
    plain = Trainer(config, graphed.spaces, CUDA, None)
    for i, batch in enumerate(batches):
        plain.launch_updates(batch, i, 16 * i, bool)
        launch = partial(graphed.launch_updates, batch, i, 16 * i, bool)
        (refusing_waits()(launch) if i >= 6 else launch)()
    assert graphed.replays >= 8
    assert plain.replays == 0
    assert_close(graphed.weights(), plain.weights(), rtol=0.01, atol=2e-3)


@pytest.mark.gpu
def test_after_a_failed_capture_memory_is_reused_and_random_numbers_work(caplog):
    function = captured.Captured(lambda x: x * x.sum().item())
    function.enable(CUDA)
    results = [function(torch.full((2,), 1.0 * i, device=CUDA)).tolist() for i in range(6)]
    assert results == [[2.0 * i * i] * 2 for i in range(6)]
    assert "CUDA can't capture it" in caplog.text
    assert torch.rand(100, device=CUDA).std() > 0.1

    stream, before = torch.cuda.Stream(), torch.cuda.memory_reserved()
    for _ in range(50):
        torch.empty(2**24, dtype=torch.uint8, device=CUDA).record_stream(stream)
        torch.cuda.synchronize()
    assert torch.cuda.memory_reserved() - before < 5 * 2**24


@pytest.mark.gpu
def test_an_older_graph_is_not_destroyed_during_a_capture():
    def replayed(function):
        graph = captured.Captured(function)
        graph.enable(CUDA)
        for _ in range(5):
            graph(torch.ones(2, device=CUDA))
        return graph

    older = [replayed(torch.neg)]

    def make_garbage(x):
        if torch.cuda.is_current_stream_capturing():
            cycle = [older.pop()]
            cycle.append(cycle)
            del cycle
            [[] for _ in range(500_000)]
        return 2 * x

    assert replayed(make_garbage).replays == 2
