"""One step of a policy as a function of named tensors, which can be traced."""

import numpy as np
import torch
from torch import nn

from pronk.acting.agent import Agent, State
from pronk.connectors.interface import Context
from pronk.data.spaces import MASK
from pronk.data.tensors import Tensors, cleared, torch_dtype
from pronk.errors import InputError

START, REWARD, STATE, NEXT = "episode_start", "reward", "state.", "next_"


class PolicyStep(nn.Module):
    """One deterministic step of a policy. docs/how-to/policies.md lists its inputs and outputs."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.network, self._agent = agent.network, agent
        self._env = env = agent.spaces.env.parts()
        self._parts = {_named("observation", name): name for name in env.observations}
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
            (leaf := self._env.observations[name]).seed(int(random.integers(2**31)))
            samples = np.array([leaf.sample() for _ in range(count)], leaf.dtype)
            # Some environments spell "unbounded" as the largest float.
            inputs[key] = torch.tensor(
                samples.clip(-255, 255) if samples.dtype.kind == "f" else samples
            )
        if self._agent.remembers:
            inputs[START] = torch.tensor(random.random(count) < 0.2)
        if self._reads_reward:
            inputs[REWARD] = torch.tensor(random.normal(size=count), dtype=torch.float32)
        for key, (owner, name) in self._state_keys.items():
            one = self._state[owner][name]
            inputs[key] = torch.zeros(count, *one.shape[1:], dtype=one.dtype)
        return inputs

    def forward(self, given: Tensors) -> Tensors:
        agent, inputs = self._agent, {name: given[key] for key, name in self._parts.items()}
        state: State = {"core": {}, "action": {}}
        for key, (owner, name) in self._state_keys.items():
            state.setdefault(owner, {}).update(cleared({name: given[key]}, given[START]))
        if agent.to_model:
            reward = given[REWARD].masked_fill(given[START], 0) if self._reads_reward else None
            inputs = agent.to_model(
                inputs, Context(given[START], state["action"], {}, reward), state
            )
        value = self.network.raw_value(inputs, state["core"])
        values = {} if value is None else {"value": value}
        parameters, state["core"] = self.network.policy(inputs, state["core"])
        state["action"] = self.network.distribution(parameters).mode()
        actions = {
            _named("action", name): x.to(torch_dtype(self._env.actions[name].dtype))
            for name, x in agent.to_env.connect(state["action"]).items()
        }
        after = {NEXT + key: state[owner][name] for key, (owner, name) in self._state_keys.items()}
        return {**actions, "distribution": parameters, **values, **after}

    @torch.no_grad()
    def _probe(self) -> tuple[State, bool]:
        """Returns one environment's initial state, and whether any connector reads the reward."""
        observations = {
            name: np.array([leaf.sample()], leaf.dtype)
            for name, leaf in self._env.observations.items()
        }
        _, state = self._agent.see(observations, np.ones(1, bool), None, {})
        try:
            self._agent.see(observations, np.zeros(1, bool), None, state)
            reads_reward = False
        except InputError:
            reads_reward = True
        if not self._agent.to_model:  # Only a connector can read the previous action.
            state.pop("action", None)
        return state, reads_reward


def _named(side: str, part: str) -> str:
    return part if part in (side, MASK) else f"{side}.{part}"
