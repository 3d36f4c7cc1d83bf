"""Runs a saved policy on checked arrays. `GraphInference` does so without torch."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from pronk.acting import step_graph as names
from pronk.acting.player import MaskCheck, Player
from pronk.acting.step_graph import StepGraph, part_name
from pronk.connectors.outputs import NO_REWARD
from pronk.data.nesting import Parts
from pronk.data.spaces import MASK, Array, Spaces
from pronk.errors import InputError
from pronk.host.resources import usable_cpus

State = dict[str, Any]
"""What a policy remembers of N environments, as a tree of arrays or tensors [N, ...]."""

_FEWEST_ROWS_FOR_THREADS = 64


class Given(NamedTuple):
    """One step of N environments."""

    observations: Parts
    starts: Array | None
    """It may be None for a policy that remembers nothing."""
    rewards: Array | None
    state: State
    """It is empty at first."""


class Inference(Protocol):
    remembers: bool
    spaces: Spaces
    """The spaces after the connectors."""

    def seed(self, seed: int) -> None:
        """Samples from a private generator from now on, and not from a global one."""

    def choose(self, given: Given, *, deterministic: bool) -> tuple[Parts, State]:
        """Returns the environments' actions, and the next state."""

    def value(self, given: Given) -> Array | None:
        """Returns None if the policy has no value function."""

    def player(self) -> Player:
        """Returns a new player of the policy."""


class GraphInference:
    """The `Inference` of a `StepGraph`. `spaces` are those after the connectors."""

    def __init__(self, graph: StepGraph, spaces: Spaces) -> None:
        self.graph = graph
        self.spaces = spaces
        self.remembers = names.START in graph.inputs
        self.check_mask = MaskCheck(spaces)
        env = spaces.env.parts()
        parts = {name: part_name("observation", name) for name in env.observations}
        self._parts = {name: key for name, key in parts.items() if key in graph.inputs}
        self._actions = [*env.actions]
        self._states = {n: x for n, x in graph.inputs.items() if n.startswith(names.STATE)}
        self._draws = {n: x for n, x in graph.inputs.items() if n.startswith(names.DRAWS)}
        results = [part_name("action", name) for name in self._actions]
        results += [names.NEXT + name for name in self._states]
        self._likeliest = (*results, names.IS_VALID)
        self._sampled = (*(names.SAMPLED + name for name in results), names.IS_VALID)
        self._random: np.random.Generator | None = None

    def seed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def choose(self, given: Given, *, deterministic: bool) -> tuple[Parts, State]:
        random = None
        if not deterministic:
            random = self._random or _global_generator()
        actions, state, is_valid = self.step(given, random)
        _require_valid(is_valid, given)
        if MASK in given.observations:
            self.check_mask(given.observations[MASK], None)
        return actions, state

    def value(self, given: Given) -> Array | None:
        if names.VALUE not in self.graph.outputs:
            return None
        values, is_valid = self._run((names.VALUE, names.IS_VALID), given, None)
        _require_valid(is_valid, given)
        return values

    def player(self) -> Player:
        return _SavedPlayer(self)

    def first_state(self, count: int) -> State:
        return {n: np.zeros((count, *shape), dtype) for n, (shape, dtype) in self._states.items()}

    def step(self, given: Given, random: np.random.Generator | None) -> tuple[Parts, State, Array]:
        """As `choose`, but it checks nothing, and also returns which rows were finite."""
        results = self._run(self._sampled if random else self._likeliest, given, random)
        actions = dict(zip(self._actions, results, strict=False))
        state = dict(zip(self._states, results[len(actions) :], strict=False))
        return actions, state, results[-1]

    def _run(
        self, outputs: tuple[str, ...], given: Given, random: np.random.Generator | None
    ) -> list[Array]:
        inputs = {key: given.observations[name] for name, key in self._parts.items()}
        count = len(next(iter(inputs.values())))
        if self.remembers:
            inputs |= self._remembered(given, count)
        if random:
            for name, (shape, dtype) in self._draws.items():
                draw = random.random if name.startswith("uniform/") else random.standard_normal
                inputs[name] = draw((count, *shape), dtype)
        threads = 1 if count < _FEWEST_ROWS_FOR_THREADS else usable_cpus()
        return self.graph.run(outputs, inputs, threads)

    def _remembered(self, given: Given, count: int) -> Parts:
        assert given.starts is not None
        inputs = {names.START: given.starts, **(given.state or self.first_state(count))}
        if names.REWARD in self.graph.inputs:
            if given.rewards is None and not given.starts.all():
                raise InputError(NO_REWARD)
            rewards = np.zeros(count) if given.rewards is None else given.rewards
            inputs[names.REWARD] = rewards.astype(np.float32)
        return inputs


class _SavedPlayer:
    """A `Player` that keeps what it sees, and takes the whole step when it chooses."""

    def __init__(self, inference: GraphInference) -> None:
        self.spaces = inference.spaces
        self._inference = inference
        self._state: State = {}

    @property
    def memory(self) -> list[Array]:
        return [*self._state.values()]

    def explore(self, places: Array, seed: int | None) -> None:
        """A saved policy plays as at the place 1."""
        self._count = len(places)
        self._random = None if seed is None else np.random.default_rng(seed)

    def start(self, observations: Parts) -> None:
        self._state = self._inference.first_state(self._count)
        self.see(observations, np.ones(self._count, bool), np.zeros(self._count))

    def begin(self) -> None:
        """Each step draws its own noise."""

    def choose(self, final: Array) -> Parts:
        given = Given(*self._seen, self._state)
        if MASK in given.observations:
            self._inference.check_mask(given.observations[MASK], final)
        actions, self._state, _ = self._inference.step(given, self._random)
        return actions

    def see(self, observations: Parts, starts: Array, rewards: Array) -> None:
        self._seen = observations, starts, rewards


def check_finite(inputs: Parts) -> None:
    """Training refuses such inputs, and the network would give an arbitrary action for them."""
    for name, values in inputs.items():
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            place = np.argwhere(~finite)[0]
            raise InputError(
                f"{name} holds {values[tuple(place)]} at index {place[1:].tolist()} of "
                f"observation {place[0]}, and the policy takes only finite numbers"
            )


def _global_generator() -> np.random.Generator:
    """Returns a generator of the stream that `np.random.seed` seeds."""
    return np.random.Generator(np.random.get_bit_generator())  # type: ignore[attr-defined]


def _require_valid(is_valid: Array, given: Given) -> None:
    if np.count_nonzero(is_valid) < len(is_valid):
        rewards = {} if given.rewards is None else {"reward": given.rewards}
        check_finite(given.observations | rewards | given.state)
        raise InputError("the connectors turn this observation into numbers that are not finite")
