"""Gives a policy's step the flat inputs and outputs that docs/how-to/policies.md lists."""

import numpy as np
import torch
from torch import nn

from pronk.acting.step import PolicyStep, State, cleared_state
from pronk.data.spaces import MASK
from pronk.data.tensors import Tensors, torch_dtype
from pronk.errors import InputError

START = "episode_start"
REWARD = "reward"
STATE = "state."
NEXT = "next_"


class ExportedStep(nn.Module):
    """A policy's step without noise, from named tensors to named tensors."""

    def __init__(self, step: PolicyStep) -> None:
        super().__init__()
        self.network = step.network
        self._step = step
        self._env = step.spaces.env.parts()
        self._parts = {_named("observation", name): name for name in self._env.observations}
        self._state, self._reads_reward = self._probe()
        self._state_keys = {
            f"{STATE}{owner.split(' (')[0].replace(' ', '_')}.{name}": (owner, name)
            for owner, tensors in self._state.items()
            for name in tensors
        }

    def example(self, count: int, random: np.random.Generator) -> Tensors:
        """Returns `count` random inputs from the observation spaces, with the initial state."""
        inputs = {}
        for key, name in self._parts.items():
            leaf = self._env.observations[name]
            leaf.seed(int(random.integers(2**31)))
            samples = np.array([leaf.sample() for _ in range(count)], leaf.dtype)
            # Some environments spell "unbounded" as the largest float.
            inputs[key] = torch.tensor(
                samples.clip(-255, 255) if samples.dtype.kind == "f" else samples
            )
        if self._step.remembers:
            inputs[START] = torch.tensor(random.random(count) < 0.2)
        if self._reads_reward:
            inputs[REWARD] = torch.tensor(random.normal(size=count), dtype=torch.float32)
        for key, (owner, name) in self._state_keys.items():
            one = self._state[owner][name]
            inputs[key] = torch.zeros(count, *one.shape[1:], dtype=one.dtype)
        return inputs

    def forward(self, given: Tensors) -> Tensors:
        inputs = {name: given[key] for key, name in self._parts.items()}
        state: State = {"core": {}}
        for key, (owner, name) in self._state_keys.items():
            state.setdefault(owner, {})[name] = given[key]
        if self._step.remembers:
            state = cleared_state(state, given[START])
            inputs, state = self._step.see(inputs, given[START], given.get(REWARD), state)
        value = self.network.raw_value(inputs, state["core"])
        choice = self._step.choose(inputs, state, noise=None)

        outputs = {
            _named("action", name): x.to(torch_dtype(self._env.actions[name].dtype))
            for name, x in self._step.to_env.connect(choice.sampled).items()
        }
        outputs["distribution"] = choice.parameters
        if value is not None:
            outputs["value"] = value
        for key, (owner, name) in self._state_keys.items():
            outputs[NEXT + key] = choice.state[owner][name]
        return outputs

    @torch.no_grad()
    def _probe(self) -> tuple[State, bool]:
        """Returns one environment's initial state, and whether any connector reads the reward."""
        observations = {
            name: np.array([leaf.sample()], leaf.dtype)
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


def _named(side: str, part: str) -> str:
    return part if part in (side, MASK) else f"{side}.{part}"
