"""Traces a built-in policy into the graphs that a `GraphPlayer` runs."""

import copy
from collections.abc import Callable, Collection, Sequence

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import nn

from pronk.acting.agent import State
from pronk.config.connectors import ConnectorsConfig
from pronk.connectors.acting import ActionPipeline, ObservationPipeline
from pronk.connectors.interface import Context
from pronk.data.chunk import StateShapes
from pronk.data.nesting import prefixed
from pronk.data.spaces import MASK, EnvSpaces, Leaf, shape_of, value_range
from pronk.data.tensors import Tensors
from pronk.graphs.onnx_model import checked_session, graph_of
from pronk.graphs.tracer import Tracer
from pronk.models.inputs import Inputs
from pronk.models.policy_network import PolicyNetwork
from pronk.v1 import graphs_pb2 as pb

_MIN_PARAMETERS_FOR_CONSTANTS = 2**18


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
    networks: Sequence[PolicyNetwork],
    envs: int,
    steps: int,
) -> pb.PolicyGraphs:
    """Returns the graphs for `steps` steps of `envs` environments, or raises UntraceableError.

    `networks` has the policy once for each kind of weights, which are the tensors of its
    `state_dict`. Every graph is checked against torch. The global generators are left alone.
    """
    tracing = _Tracing(connectors, spaces, envs, steps)
    see, inputs = tracing.connectors(networks[0])
    return pb.PolicyGraphs(
        see=see,
        networks=[tracing.network(network, inputs) for network in networks],
        state_shapes=_shapes(networks[0].state_shapes),
        extra_shapes=_shapes(networks[0].extra_shapes),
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

    def network(self, network: PolicyNetwork, inputs: Tensors) -> pb.NetworkGraphs:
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
        act_graph = _graph(act, given, weights, weights if _wants_constants(network) else ())

        all_parameters = self._floats(self._steps, envs, width)
        all_actions = _copies(network.distribution(all_parameters.flip(1)).mode())

        def record() -> Tensors:
            log_probs, extras = network.record(all_parameters, all_actions, all_places)
            return {"log_probs": log_probs, **prefixed("extra/", extras)}

        given = {"all parameters": all_parameters, "places": places}
        record_graph = _graph(record, given | prefixed("all action/", all_actions), weights)
        return pb.NetworkGraphs(
            weights=tensors, noise=noise_graph, act=act_graph, record=record_graph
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


def _graph(
    function: Callable[[], Tensors],
    given: Tensors,
    weights: Tensors,
    constants: Collection[str] = (),
) -> pb.Graph:
    trace = Tracer(given | weights, has_state=False)
    trace.run(function)
    graph = graph_of(trace, weights, constants)
    checked_session(graph, trace)
    return pb.Graph(model=graph.model, constants=graph.constants)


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
