"""Traces a policy's step into the graphs that a `GraphPlayer` runs."""

import copy
from collections.abc import Callable, Collection

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import nn

from pronk.accel.int8 import Int8Rewrite
from pronk.accel.nodes import UntraceableError
from pronk.accel.onnx_model import checked_session, graph_of
from pronk.accel.tracer import Tracer
from pronk.acting.step import PolicyStep, State
from pronk.data.chunk import StateShapes
from pronk.data.nesting import prefixed
from pronk.data.spaces import MASK, Leaf, shape_of, value_range
from pronk.data.tensors import Tensors
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs
from pronk.models.policy_network import PolicyNetwork
from pronk.v1 import graphs_pb2 as pb

_MIN_PARAMETERS_FOR_CONSTANTS = 2**18
_MIN_PRODUCTS_FOR_INT8 = 2**22


def plain_copy(network: PolicyNetwork) -> PolicyNetwork:
    """Copies a network to the CPU, without training's bfloat16 and `torch.compile`."""
    try:
        copied = copy.deepcopy(network).cpu().eval()
    except (RuntimeError, TypeError) as error:  # A user's module may hold anything.
        raise UntraceableError(f"it can't be copied: {error}") from error
    for module in copied.modules():
        vars(module).pop("forward", None)
        if isinstance(module, Inputs):
            module.give_pixels_as(torch.float32)
    return copied


@torch.no_grad()
def trace_policy(
    step: PolicyStep, envs: int, steps: int, precision: str = "float32"
) -> pb.PolicyGraphs:
    """Returns the graphs for `steps` steps of `envs` environments, or raises UntraceableError.

    Every float32 graph is checked against torch. The global generators are left alone. A
    `precision` of "auto" means int8 if the network has large convolutions that can use it.
    """
    tracing = _Tracing(step, envs, steps)
    see, inputs = tracing.see()
    noise = tracing.noise()
    act, prepare = tracing.act(inputs, precision)
    network = pb.NetworkGraphs(
        weights=step.network.state_dict(),
        noise=noise,
        act=act,
        record=tracing.record(),
        prepare=prepare,
    )
    return pb.PolicyGraphs(
        see=see,
        network=network,
        state_shapes=_shapes(step.network.state_shapes),
        extra_shapes=_shapes(step.network.extra_shapes),
    )


class _Tracing:
    """Makes each graph of protos/pronk/v1/graphs.proto, from random examples of its inputs."""

    def __init__(self, step: PolicyStep, envs: int, steps: int) -> None:
        self._step = step
        self._network = step.network
        self._envs = envs
        self._steps = steps
        self._weights = prefixed("weight/", step.network.state_dict())
        self._places = torch.linspace(0, 1, envs)
        self._all_places = self._places.expand(steps, envs)
        self._random = np.random.default_rng(0)

    def see(self) -> tuple[pb.Graph | None, Tensors]:
        """Returns the graph `see`, and an example of the network's inputs."""
        leaves = self._step.spaces.env.parts().observations
        observations = {
            name: example_part(name, leaf, self._envs, self._random)
            for name, leaf in leaves.items()
        }
        if not self._step.to_model:
            return None, observations
        start = torch.zeros(self._envs, dtype=torch.bool)
        reward = self._floats(self._envs)
        parameters = self._floats(self._envs, self._network.distribution.width)
        action = self._network.distribution(parameters).mode()
        # The connectors make their memories in the first call.
        example, state = self._step.see(observations, start, reward, {"action": action})
        state = {owner: _copies(tensors) for owner, tensors in state.items()}

        def see() -> Tensors:
            inputs, after = self._step.see(observations, start, reward, state)
            return prefixed("input/", inputs) | prefixed("next memory/", _memories(after))

        given = prefixed("observation/", observations) | prefixed("action/", state["action"])
        given |= prefixed("memory/", _memories(state)) | {"start": start, "reward": reward}
        return _graph(see, given, {}), _copies(example)

    def noise(self) -> pb.Graph:
        generator = torch.Generator().manual_seed(0)

        def noise() -> Tensors:
            return {"all noise": self._network.noise(self._all_places, generator)}

        return _graph(noise, {"places": self._places}, self._weights)

    def act(self, inputs: Tensors, precision: str) -> tuple[pb.Graph, pb.Graph | None]:
        """Returns the graph `act`, and the graph `prepare` if `act` is in int8."""
        shapes = self._network.state_shapes
        core = {name: self._floats(self._envs, *shape) for name, shape in shapes.items()}
        noise = self._floats(self._envs, self._network.distribution.width)

        def act() -> Tensors:
            choice = self._step.choose(inputs, {"core": core}, noise)
            return {
                "parameters": choice.parameters,
                **prefixed("env action/", self._step.to_env.connect(choice.sampled)),
                **prefixed("action/", choice.sampled),
                **prefixed("next core/", choice.state["core"]),
            }

        given = prefixed("input/", inputs) | prefixed("core/", core) | {"noise": noise}
        trace = _traced(act, given | self._weights)
        constants = self._weights if _wants_constants(self._network) else ()
        in_float32 = _checked(trace, self._weights, constants)
        return _in_int8(trace, self._network, precision) or (in_float32, None)

    def record(self) -> pb.Graph:
        parameters = self._floats(self._steps, self._envs, self._network.distribution.width)
        actions = _copies(self._network.distribution(parameters.flip(1)).mode())

        def record() -> Tensors:
            log_probs, extras = self._network.record(parameters, actions, self._all_places)
            return {"log_probs": log_probs, **prefixed("extra/", extras)}

        given = {"all parameters": parameters, "places": self._places}
        return _graph(record, given | prefixed("all action/", actions), self._weights)

    def _floats(self, *shape: int) -> torch.Tensor:
        return torch.from_numpy(self._random.standard_normal(shape, np.float32))


def example_part(name: str, leaf: Leaf, count: int, random: np.random.Generator) -> torch.Tensor:
    """Returns `count` small random values of an observation part, within its bounds."""
    if name == MASK:
        return torch.ones(count, *shape_of(leaf), dtype=torch.bool)
    if isinstance(leaf, Box):
        low, high = (np.clip(x, leaf.low.astype(float), leaf.high) for x in (-255, 255))
    else:
        low, counts = value_range(leaf)
        high = low + counts - 1
    values = low + (high - low) * random.random((count, *shape_of(leaf)))
    dtype = np.dtype(leaf.dtype)
    return torch.from_numpy((values if dtype.kind == "f" else values.round()).astype(dtype))


def _graph(function: Callable[[], Tensors], given: Tensors, weights: Tensors) -> pb.Graph:
    return _checked(_traced(function, given | weights), weights)


def _traced(function: Callable[[], Tensors], inputs: Tensors) -> Tracer:
    trace = Tracer(inputs, has_state=False)
    trace.run(function)
    return trace


def _checked(trace: Tracer, weights: Collection[str], constants: Collection[str] = ()) -> pb.Graph:
    graph = graph_of(trace, weights, constants)
    checked_session(graph, trace)
    return pb.Graph(**graph._asdict())


def _in_int8(trace: Tracer, network: nn.Module, precision: str) -> tuple[pb.Graph, pb.Graph] | None:
    """Returns the graphs `act` and `prepare`, or None if the network stays in float32."""
    if precision not in ("auto", "int8"):
        return None
    encoders = {name: x for name, x in network.named_modules() if isinstance(x, Encoder)}
    dense = [f"weight/{path}.{name}" for path, x in encoders.items() for name in x.state_dict()]
    rewrite = Int8Rewrite(trace, dense)
    is_large = rewrite.convolution_products >= _MIN_PRODUCTS_FOR_INT8
    if not (rewrite.constants if precision == "int8" else is_large):
        return None
    weights = [name for name in trace.inputs if name.startswith("weight/")]
    act = graph_of(rewrite.act, weights, rewrite.constants)
    prepare = graph_of(rewrite.prepare, rewrite.prepare.inputs)
    return pb.Graph(**act._asdict()), pb.Graph(**prepare._asdict())


def _wants_constants(network: nn.Module) -> bool:
    """Whether a new session for each version of the weights saves more time than it takes.

    ONNX Runtime has its fastest convolutions only for constant weights.
    """
    tensors = network.state_dict().values()
    is_large = sum(x.numel() for x in tensors) >= _MIN_PARAMETERS_FOR_CONSTANTS
    return is_large and any(x.ndim == 4 for x in tensors)


def _copies(tensors: Tensors) -> Tensors:
    """Gives each tensor a storage of its own, by which the tracer tells its inputs apart."""
    return {name: x.clone(memory_format=torch.contiguous_format) for name, x in tensors.items()}


def _memories(state: State) -> Tensors:
    """Returns the connectors' part of the state, by flat names."""
    return {
        f"{owner}/{name}": x
        for owner, tensors in state.items()
        if owner != "action"
        for name, x in tensors.items()
    }


def _shapes(shapes: StateShapes) -> dict[str, pb.Shape]:
    return {name: pb.Shape(lengths=shape) for name, shape in shapes.items()}
