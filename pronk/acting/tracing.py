"""Traces a built-in policy into the graphs that a `GraphPlayer` runs."""

import copy
from collections.abc import Callable, Collection

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import nn

from pronk.accel.int8 import Int8Rewrite
from pronk.accel.onnx_model import checked_session, graph_of
from pronk.accel.tracer import Tracer
from pronk.acting.agent import State
from pronk.config.connectors import ConnectorsConfig
from pronk.connectors.acting import ActionPipeline, ObservationPipeline
from pronk.connectors.interface import Context
from pronk.data.chunk import StateShapes
from pronk.data.nesting import prefixed
from pronk.data.spaces import MASK, EnvSpaces, Leaf, shape_of, value_range
from pronk.data.tensors import Tensors
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs
from pronk.models.policy_network import PolicyNetwork
from pronk.v1 import graphs_pb2 as pb

_MIN_PARAMETERS_FOR_CONSTANTS = 2**18
_MIN_PRODUCTS_FOR_INT8 = 2**22


def plain_copy(network: PolicyNetwork) -> PolicyNetwork:
    """Copies a built-in network to the CPU, without training's bfloat16 and `torch.compile`."""
    copied = copy.deepcopy(network).cpu().eval()
    for module in copied.modules():
        vars(module).pop("forward", None)
        if isinstance(module, Inputs):
            module.give_pixels_as(torch.float32)
    return copied


@torch.no_grad()
def trace_policy(
    connectors: ConnectorsConfig,
    spaces: EnvSpaces,
    network: PolicyNetwork,
    envs: int,
    steps: int,
    precision: str = "float32",
) -> pb.PolicyGraphs:
    """Returns the graphs for `steps` steps of `envs` environments, or raises UntraceableError.

    Every float32 graph is checked against torch. The global generators are left alone. A
    `precision` of "auto" means int8 if the network has large convolutions that can use it.
    """
    tracing = _Tracing(connectors, spaces, envs, steps)
    see, inputs = tracing.connectors(network)
    return pb.PolicyGraphs(
        see=see,
        network=tracing.network(network, inputs, precision),
        state_shapes=_shapes(network.state_shapes),
        extra_shapes=_shapes(network.extra_shapes),
    )


class _Tracing:
    """Makes each graph of protos/pronk/v1/graphs.proto, from random examples of its inputs."""

    def __init__(
        self, connectors: ConnectorsConfig, spaces: EnvSpaces, envs: int, steps: int
    ) -> None:
        self._spaces, self._envs, self._steps = spaces.parts(), envs, steps
        self._to_env = ActionPipeline(connectors, self._spaces)
        self._to_model = ObservationPipeline(connectors, self._to_env.spaces)
        self._random = np.random.default_rng(0)

    def connectors(self, network: PolicyNetwork) -> tuple[pb.Graph | None, Tensors]:
        """Returns the graph `see`, and an example of the network's inputs."""
        observations = {n: self._example(n, x) for n, x in self._spaces.observations.items()}
        if not self._to_model:
            return None, observations
        start, reward = torch.zeros(self._envs, dtype=torch.bool), self._floats(self._envs)
        parameters = self._floats(self._envs, network.distribution.width)
        action = _copies(network.distribution(parameters).mode())
        memories: State = {}

        def see() -> Tensors:
            context = Context(start, action, {}, reward.masked_fill(start, 0))
            inputs = self._to_model(dict(observations), context, memories)
            return prefixed("input/", inputs) | prefixed("next memory/", _flat(memories))

        example = see()  # The connectors make their memories in the first call.
        memories = {key: _copies(memory) for key, memory in memories.items()}
        given = prefixed("observation/", observations) | prefixed("action/", action)
        given |= prefixed("memory/", _flat(memories)) | {"start": start, "reward": reward}
        inputs = {name: example[f"input/{name}"] for name in self._to_model.spaces.observations}
        return _graph(see, given, {}), _copies(inputs)

    def network(self, network: PolicyNetwork, inputs: Tensors, precision: str) -> pb.NetworkGraphs:
        envs, width, tensors = self._envs, network.distribution.width, network.state_dict()
        weights, places = prefixed("weight/", tensors), torch.linspace(0, 1, envs)
        all_places, generator = places.expand(self._steps, envs), torch.Generator().manual_seed(0)
        noise_graph = _graph(
            lambda: {"all noise": network.noise(all_places, generator)}, {"places": places}, weights
        )

        core = {name: self._floats(envs, *shape) for name, shape in network.state_shapes.items()}
        noise = self._floats(envs, width)

        def act() -> Tensors:
            parameters, after = network.policy(inputs, dict(core))
            sampled = network.distribution(parameters + noise).mode()
            actions = prefixed("env action/", self._to_env.connect(sampled))
            actions |= prefixed("action/", sampled)
            return {"parameters": parameters, **actions, **prefixed("next core/", after)}

        given = prefixed("input/", inputs) | prefixed("core/", core) | {"noise": noise}
        trace = _traced(act, given | weights)
        act_graph = _checked(trace, weights, weights if _wants_constants(network) else ())
        act_graph, prepare_graph = _in_int8(trace, network, precision) or (act_graph, None)

        all_parameters = self._floats(self._steps, envs, width)
        all_actions = _copies(network.distribution(all_parameters.flip(1)).mode())

        def record() -> Tensors:
            log_probs, extras = network.record(all_parameters, all_actions, all_places)
            return {"log_probs": log_probs, **prefixed("extra/", extras)}

        given = {"all parameters": all_parameters, "places": places}
        record_graph = _graph(record, given | prefixed("all action/", all_actions), weights)
        return pb.NetworkGraphs(
            weights=tensors,
            noise=noise_graph,
            act=act_graph,
            record=record_graph,
            prepare=prepare_graph,
        )

    def _floats(self, *shape: int) -> torch.Tensor:
        return torch.from_numpy(self._random.standard_normal(shape, np.float32))

    def _example(self, name: str, leaf: Leaf) -> torch.Tensor:
        """Returns small random values of an observation part, within its bounds."""
        if name == MASK:
            return torch.ones(self._envs, *shape_of(leaf), dtype=torch.bool)
        if isinstance(leaf, Box):
            low, high = (np.clip(x, leaf.low.astype(float), leaf.high) for x in (-255, 255))
        else:
            low, counts = value_range(leaf)
            high = low + counts - 1
        values = low + (high - low) * self._random.random((self._envs, *shape_of(leaf)))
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
    is_large = (
        sum(x.numel() for x in network.state_dict().values()) >= _MIN_PARAMETERS_FOR_CONSTANTS
    )
    return is_large and any(x.ndim == 4 for x in network.state_dict().values())


def _copies(tensors: Tensors) -> Tensors:
    """Gives each tensor a storage of its own, by which the tracer tells its inputs apart."""
    return {name: x.clone(memory_format=torch.contiguous_format) for name, x in tensors.items()}


def _flat(memories: State) -> Tensors:
    return {f"{key}/{name}": x for key, memory in memories.items() for name, x in memory.items()}


def _shapes(shapes: StateShapes) -> dict[str, pb.Shape]:
    return {name: pb.Shape(lengths=shape) for name, shape in shapes.items()}
