"""One step of a policy, in torch. Players run it, the learner traces it, and export writes it.

A step is a pure function of the observations, the episodes' starts, the rewards, the state and the
noise. It comes in parts, because an actor records the network's inputs before it acts on them:

    state = cleared_state(state, start)
    inputs, state = step.see(observations, start, reward, state)
    parameters, sampled, state = step.choose(inputs, state, noise)
    actions = step.to_env(sampled)
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronk.algorithms.registry import algorithm_class
from pronk.config.run import Config
from pronk.connectors.acting import ActionPipeline, ObservationPipeline
from pronk.connectors.interface import Context
from pronk.data.nesting import ObservationReader, Parts
from pronk.data.spaces import Array, EnvSpaces
from pronk.data.tensors import Tensors, cleared
from pronk.models.policy_network import PolicyNetwork

_CPU = torch.device("cpu")

State = dict[str, Tensors]
"""The state of N environments, by owner: "core", "action" (the previous one) or a connector."""


class Choice(NamedTuple):
    """The actions chosen for N environments."""

    parameters: Tensor
    """[N, P]: the parameters of the action distribution, on the network's device."""
    sampled: Tensors
    """[N, ...] for each part of the action, before the action connectors."""
    state: State
    """The state that the next step starts from."""


class PolicyStep:
    """A network together with its connectors. It builds a new network unless it is given one.

    Only the network is on `device`; the connectors and the state are on the CPU.
    """

    def __init__(
        self,
        config: Config,
        spaces: EnvSpaces,
        device: torch.device = _CPU,
        network: PolicyNetwork | None = None,
    ) -> None:
        self.device = device
        self.to_env = ActionPipeline(config.connectors, spaces.parts())
        self.to_model = ObservationPipeline(config.connectors, self.to_env.spaces)
        self.spaces = self.to_model.spaces
        if network is None:
            network = algorithm_class(config).network_of_run(config, self.spaces)
        self.network = network.eval().to(device)
        self.remembers = bool(self.to_model or network.state_shapes)
        """Whether the policy has state, which is so with a core or any observation connector."""
        blanks = ObservationReader(spaces).blank(1) if network.inputs.critic_parts else {}
        self.critic_blanks = {
            name: torch.from_numpy(x)
            for name, x in blanks.items()
            if name in network.inputs.critic_parts
        }
        """For the environment's parts that only the critic sees, what connectors get instead."""
        self._is_on_cpu = device == _CPU
        self._distribution = network.distribution.forward

    def first_state(self, count: int) -> State:
        """Returns a state for `count` environments. The connectors add theirs in `see`."""
        shapes = self.network.state_shapes
        parameters = torch.zeros(count, self.network.distribution.width, device=self.device)
        return {
            "core": {name: torch.zeros(count, *shape) for name, shape in shapes.items()},
            "action": _moved(self._distribution(parameters).mode(), _CPU),
        }

    def see(
        self, observations: Tensors, start: Tensor, reward: Tensor | None, state: State
    ) -> tuple[Tensors, State]:
        """Applies the observation connectors, and returns the network's inputs and the new state.

        The state must already be cleared where `start` [N] marks an episode's first observation.
        """
        if not self.to_model:
            return observations, state
        if reward is not None:
            reward = reward.masked_fill(start, 0)
        state = {owner: dict(tensors) for owner, tensors in state.items()}
        context = Context(start, state["action"], {}, reward)
        blanks = {
            name: x.expand(start.shape[0], *x.shape[1:])
            for name, x in self.critic_blanks.items()
            if name not in observations
        }
        return self.to_model(observations | blanks, context, state), state

    def choose(self, inputs: Tensors, state: State, noise: Tensor | None) -> Choice:
        """Samples actions using `noise` from `network.noise`, or takes the mode if it is None."""
        core = dict(state.get("core", {}))
        if not self._is_on_cpu:
            inputs = _moved(inputs, self.device)
            core = _moved(core, self.device)
        parameters, core = self.network.policy(inputs, core)
        sampled = self._distribution(parameters if noise is None else parameters + noise).mode()
        if not self._is_on_cpu:
            sampled = _moved(sampled, _CPU)
            core = _moved(core, _CPU)
        if self.remembers:
            state = {**state, "core": core, "action": sampled}
        return Choice(parameters, sampled, state)

    def see_arrays(
        self, observations: Parts, starts: Array | None, rewards: Array | None, state: State
    ) -> tuple[Tensors, State]:
        """Clears the state and calls `see`, for an environment's arrays. `state` starts empty."""
        tensors = {name: torch.from_numpy(array) for name, array in observations.items()}
        if not self.remembers:
            return tensors, state
        assert starts is not None
        # Environments reuse their buffers, and a connector or a core may keep what it is given.
        tensors = {name: x.clone() for name, x in tensors.items()}
        start = torch.tensor(starts)
        state = state or self.first_state(len(starts))
        if starts.any():
            state = cleared_state(state, start)
        if not self.to_model:
            return tensors, state
        if rewards is None and starts.all():
            rewards = np.zeros(len(starts))
        reward = None if rewards is None else torch.tensor(rewards, dtype=torch.float32)
        return self.see(tensors, start, reward, state)


def cleared_state(state: State, start: Tensor) -> State:
    """Returns a copy of the state, with zeros where `start` [N] is true."""
    return {owner: cleared(tensors, start) for owner, tensors in state.items()}


def _moved(tensors: Tensors, device: torch.device) -> Tensors:
    return {name: x.to(device) for name, x in tensors.items()}
