"""A player that runs the graphs of protos/pronk/v1/graphs.proto in ONNX Runtime, without torch."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy

from pronk.accel.session import Graph, Session
from pronk.acting.player import MaskCheck, Record
from pronk.data.nesting import Parts, prefixed, unprefixed
from pronk.data.spaces import MASK, Array, Spaces, shape_of
from pronk.errors import RunError
from pronk.v1 import graphs_pb2 as pb

_GOLDEN_RATIO = (1 + 5**0.5) / 2
"""Its multiples fall evenly between whole numbers, and in no cycle."""


class GraphPlayer:
    """An `ActorPlayer` in `envs` environments, whose graphs share arrays that stay in place.

    It can't begin a stretch until it has loaded weights.
    """

    def __init__(self, graphs: pb.PolicyGraphs, spaces: Spaces, envs: int, threads: int) -> None:
        self.spaces, self._threads = spaces, threads
        self.state_shapes = _shapes(graphs.state_shapes)
        self.extra_shapes = _shapes(graphs.extra_shapes)
        self.inputs = {
            name: np.zeros((envs, *shape_of(leaf)), leaf.dtype)
            for name, leaf in spaces.observations.items()
        }
        self.core = {n: np.zeros((envs, *x), np.float32) for n, x in self.state_shapes.items()}
        self._arrays = prefixed("input/", self.inputs) | prefixed("core/", self.core)
        self._places = self._arrays["places"] = np.zeros(envs, np.float32)
        self._dtypes = {n: np.dtype(x.dtype) for n, x in spaces.env.parts().actions.items()}
        self._check_mask = MaskCheck(spaces) if MASK in self.inputs else None
        self._connectors = self._session(graphs.see) if graphs.HasField("see") else None
        self._observations = self._named("observation/") if self._connectors else self.inputs
        self._memories = self._carried("memory/")
        self.memory = [*self.core.values(), *self._named("memory/").values()]
        self.memory += self._named("action/").values()
        self._network = network = graphs.network
        self._noise, self._record = self._session(network.noise), self._session(network.record)
        self._prepare = self._session(network.prepare) if network.HasField("prepare") else None
        self._stretches = 0
        self._measured_step = 0
        self._measured_inputs: Parts = {}
        self._act = None if network.act.constants else self._start_acting()

    def load(self, weights: bytes) -> None:
        loaded = safetensors.numpy.load(weights)
        if loaded.keys() != set(self._network.weights):
            raise RunError("the weights' tensors are not those of the learner's network")
        constants = self._network.act.constants
        for name, x in prefixed("weight/", loaded).items():
            if name in self._arrays:
                self._arrays[name][...] = x
            elif constants:  # No session has made the arrays of `act` yet.
                self._arrays[name] = x.astype(np.float32 if x.dtype == np.float16 else x.dtype)
        if constants:
            self._act = None  # `begin` starts a new session, once there are inputs to measure.

    def explore(self, places: Array, seed: int | None) -> None:
        self._places[:] = places
        self._random = None if seed is None else np.random.default_rng(seed)

    def start(self, observations: Parts) -> None:
        self.see(observations, np.ones(len(self._places), bool), np.zeros(len(self._places)))

    def begin(self) -> None:
        self._step, self._act = 0, self._act or self._start_acting()
        self._stretches += 1
        self._measured_step = int(self._stretches * _GOLDEN_RATIO % 1 * len(self._all_noise))
        if self._random is None:
            self._all_noise.fill(0)
            return
        for name, array in self._noise.inputs.items():
            if name.startswith("uniform/"):
                self._random.random(dtype=np.float32, out=array)
            elif name.startswith("normal/"):
                self._random.standard_normal(dtype=np.float32, out=array)
        self._noise.run()

    def choose(self, final: Array) -> Parts:
        if self._check_mask:
            self._check_mask(self.inputs[MASK], final)
        step, self._step = self._step, self._step + 1
        self._step_noise[...] = self._all_noise[step]
        if self._prepare and step == self._measured_step:
            self._measured_inputs = _copies(self.inputs)
        assert self._act
        self._act.run()
        for history, latest in self._histories:
            history[step] = latest
        for state, after in self._cores:
            state[...] = after
        return {name: x.astype(dtype) for name, x, dtype in self._env_actions}

    def see(self, observations: Parts, starts: Array, rewards: Array) -> None:
        if self.memory and np.count_nonzero(starts):
            for state in self.memory:
                state[starts] = 0
        self._connect(observations, starts, rewards)
        for memory, after in self._memories:
            memory[...] = after

    def preview(self, observations: Parts, rewards: Array) -> Parts:
        self._connect(observations, np.zeros(len(rewards), bool), rewards)
        return _copies(self.inputs)

    def record(self) -> Record:
        self._record.run()
        actions, extras = (
            {name: x[: self._step] for name, x in parts.items()} for parts in self._recorded
        )
        return Record(actions, self._arrays["log_probs"][: self._step], extras)

    def _connect(self, observations: Parts, starts: Array, rewards: Array) -> None:
        for name, array in self._observations.items():
            array[...] = observations[name]
        if self._connectors:
            self._arrays["start"][...], self._arrays["reward"][...] = starts, rewards
            self._connectors.run()

    def _start_acting(self) -> Session:
        """Returns a session of the graph `act`, with the present weights as its constants."""
        if self._prepare:
            self._quantise(self._prepare)
        session = self._session(self._network.act)
        self._find_arrays()
        return session

    def _quantise(self, prepare: Session) -> None:
        """Measures the activations' range on another step of the previous stretch each time.

        The present inputs won't do. If all episodes are as long, weights may always arrive on the
        same frame, such as a dark first one.
        """
        present = _copies(self.inputs)
        self._set_inputs(self._measured_inputs)
        prepare.run()
        self._set_inputs(present)
        for peak, after in self._carried("peak/"):
            peak[...] = after

    def _set_inputs(self, inputs: Parts) -> None:
        for name, x in inputs.items():
            self.inputs[name][...] = x

    def _session(self, graph: pb.Graph) -> Session:
        found = Graph(graph.model, tuple(graph.constants))
        try:
            return Session(found, self._threads, self._arrays, self._arrays)
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise RunError(f"ONNX Runtime can't load the learner's graph: {error}") from None

    def _find_arrays(self) -> None:
        """Looks up the arrays that each step uses, once the network's sessions have made them."""
        arrays = self._arrays
        self._all_noise, self._step_noise = arrays["all noise"], arrays["noise"]
        kept = ["parameters", *prefixed("action/", self.spaces.actions)]
        self._histories = [(arrays[f"all {name}"], arrays[name]) for name in kept]
        self._cores = self._carried("core/")
        self._env_actions = [(n, arrays[f"env action/{n}"], x) for n, x in self._dtypes.items()]
        self._recorded = self._named("all action/"), self._named("extra/")

    def _named(self, prefix: str) -> Parts:
        return unprefixed(prefix, self._arrays)

    def _carried(self, prefix: str) -> list[tuple[Array, Array]]:
        """Pairs each state that has this prefix with the output that is its next value."""
        return [(x, self._arrays[f"next {prefix}{n}"]) for n, x in self._named(prefix).items()]


def _copies(parts: Parts) -> Parts:
    return {name: x.copy() for name, x in parts.items()}


def _shapes(shapes: Mapping[str, pb.Shape]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(shape.lengths) for name, shape in shapes.items()}
