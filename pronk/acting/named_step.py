"""A policy's whole step as one function of named tensors, and its trace into a `StepGraph`."""

import operator
from functools import reduce

import numpy as np
import torch
from torch import nn

from pronk.accel.any_batch import model_for_any_batch
from pronk.accel.nodes import UntraceableError
from pronk.accel.onnx_model import is_close
from pronk.accel.session import plain_session
from pronk.accel.tracer import Tracer
from pronk.acting.step import Choice, PolicyStep, State, cleared_state
from pronk.acting.step_graph import (
    IS_VALID,
    NEXT,
    REWARD,
    SAMPLED,
    START,
    STATE,
    VALUE,
    WEIGHT,
    part_name,
)
from pronk.acting.tracing import example_part
from pronk.data.nesting import prefixed
from pronk.data.tensors import Tensors, torch_dtype
from pronk.errors import InputError

_TRACED_SIZES = 5, 7
"""The axes of a network seldom have these lengths, which would look like the batch's."""
_CHECKED_SIZE = 3
_MOST_WEIGHTS = 2**24
"""Beyond this, tracing takes much memory, and Python's share of a step is small."""


class NamedStep(nn.Module):
    """A policy's step, with the inputs and outputs of an exported model."""

    def __init__(self, step: PolicyStep) -> None:
        super().__init__()
        self.network = step.network
        self._step = step
        self._env = step.spaces.env.parts()
        self._parts = {
            part_name("observation", name): name
            for name in self._env.observations
            if name not in step.critic_blanks
        }
        self._state, self._reads_reward = self._probe()
        self._state_keys = {
            f"{STATE}{owner.split(' (')[0].replace(' ', '_')}.{name}": (owner, name)
            for owner, tensors in self._state.items()
            for name in tensors
            if owner in ("core", "action") or name not in step.critic_blanks
        }

    def example(self, count: int, random: np.random.Generator) -> Tensors:
        """Returns `count` random inputs from the observation spaces, with a zero state."""
        leaves = self._env.observations
        inputs = {key: example_part(x, leaves[x], count, random) for key, x in self._parts.items()}
        if self._step.remembers:
            inputs[START] = torch.tensor(random.random(count) < 0.2)
        if self._reads_reward:
            inputs[REWARD] = torch.tensor(random.normal(size=count), dtype=torch.float32)
        for key, (owner, name) in self._state_keys.items():
            one = self._state[owner][name]
            inputs[key] = torch.zeros(count, *one.shape[1:], dtype=one.dtype)
        return inputs

    def forward(self, given: Tensors, noise: torch.Tensor | None = None) -> Tensors:
        """With `noise`, it also gives the sampled outputs."""
        inputs = {name: given[key] for key, name in self._parts.items()}
        state: State = {"core": {}}
        for key, (owner, name) in self._state_keys.items():
            state.setdefault(owner, {})[name] = given[key]
        if self._step.remembers:
            state = cleared_state(state, given[START])
            inputs, state = self._step.see(inputs, given[START], given.get(REWARD), state)
            inputs = {n: x for n, x in inputs.items() if n not in self._step.critic_blanks}
        value = self.network.raw_value(inputs, state["core"])
        choice = self._step.choose(inputs, state, noise=None)

        outputs = self._actions(choice)
        outputs["distribution"] = choice.parameters
        if value is not None:
            outputs[VALUE] = value
        outputs |= self._next_state(choice)
        outputs[IS_VALID] = _are_finite([*inputs.values(), *state["core"].values()])
        if noise is not None:
            choice = self._step.choose(inputs, state, noise)
            outputs |= prefixed(SAMPLED, self._actions(choice) | self._next_state(choice))
        return outputs

    def _actions(self, choice: Choice) -> Tensors:
        return {
            part_name("action", name): x.to(torch_dtype(self._env.actions[name].dtype))
            for name, x in self._step.to_env.connect(choice.sampled).items()
        }

    def _next_state(self, choice: Choice) -> Tensors:
        keys = self._state_keys.items()
        return {NEXT + key: choice.state[owner][name] for key, (owner, name) in keys}

    @torch.no_grad()
    def _probe(self) -> tuple[State, bool]:
        """Returns one environment's initial state, and whether any connector reads the reward."""
        random = np.random.default_rng(0)
        observations = {
            name: example_part(name, leaf, 1, random).numpy()
            for name, leaf in self._env.observations.items()
        }
        _, state = self._step.see_arrays(observations, np.ones(1, bool), None, {})
        try:
            self._step.see_arrays(observations, np.zeros(1, bool), None, state)
            reads_reward = False
        except InputError:
            reads_reward = True
        if not self._step.to_model:  # Only a connector can read the previous action.
            state.pop("action", None)
        return state, reads_reward


def _are_finite(inputs: list[torch.Tensor]) -> torch.Tensor:
    """Returns whether all the numbers of each row are finite, as a tensor [N]."""
    floats = [x for x in inputs if x.is_floating_point()]
    if not floats:
        return torch.ones(inputs[0].shape[0], dtype=torch.bool)
    # A number less itself is zero, unless it is infinite or NaN.
    sums = [(x - x).unsqueeze(-1).flatten(1).sum(dim=1).float() for x in floats]
    return reduce(operator.add, sums) == 0


@torch.no_grad()
def trace_step(step: PolicyStep) -> bytes:
    """Returns the model of a built-in policy's `StepGraph`, or raises UntraceableError.

    The model is checked against torch. The global generators are left alone.
    """
    weights = prefixed(WEIGHT, step.network.state_dict())
    if sum(x.numel() for x in weights.values()) > _MOST_WEIGHTS:
        raise UntraceableError("it is too large")
    named = NamedStep(step)

    def trace(count: int) -> Tracer:
        given = named.example(count, np.random.default_rng(0))
        generator = torch.Generator().manual_seed(0)
        places = torch.ones(count)
        tracer = Tracer(given | weights, has_state=False)
        tracer.run(lambda: named(given, step.network.noise(places, generator)))
        return tracer

    model = model_for_any_batch({count: trace(count) for count in _TRACED_SIZES}, weights)
    _check(model, trace(_CHECKED_SIZE))
    return model


def _check(model: bytes, trace: Tracer) -> None:
    try:
        session = plain_session(model, threads=1)
        given = {x.name: trace.examples[x.name] for x in session.get_inputs()}
        results = session.run([*trace.outputs], given)
    except Exception as error:  # ONNX Runtime's errors have no common base.
        raise UntraceableError(f"ONNX Runtime can't run it: {error}") from error
    for name, found in zip(trace.outputs, results, strict=True):
        expected = trace.examples[name]
        if found.shape != expected.shape or not is_close(found, expected):
            raise UntraceableError(f"ONNX Runtime and torch differ in {name}")
