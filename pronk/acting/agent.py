"""A network together with its connectors, in torch."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronk.acting.player import MaskCheck
from pronk.acting.player import NoLegalActionError as NoLegalActionError
from pronk.algorithms.registry import algorithm_class
from pronk.config.run import Config
from pronk.connectors.acting import ActionPipeline, ObservationPipeline
from pronk.connectors.interface import Context
from pronk.data.nesting import Parts
from pronk.data.spaces import MASK, Array, EnvSpaces
from pronk.data.tensors import Tensors, cleared

_CPU = torch.device("cpu")

State = dict[str, Tensors]
"""The state of N environments, by owner: "core", "action" (the previous one) or a connector.

Pass an empty dict on the first step.
"""


class Choice(NamedTuple):
    """The actions chosen for N environments."""

    parameters: Tensor
    """[N, P]: the parameters of the action distribution, on the network's device."""
    sampled: Tensors
    """[N, ...] for each part of the action, before the action connectors."""
    state: State
    """The state to pass to the next call of `Agent.see`."""


class Agent:
    """Turns observations into actions: call `see`, then `choose`, then `to_env`.

    It holds no episode state. Callers keep the `State` and pass it back in. Only the network is on
    `device`; the connectors and the state are on the CPU.
    """

    def __init__(self, config: Config, spaces: EnvSpaces, device: torch.device = _CPU) -> None:
        self.device, self._is_on_cpu = device, device == _CPU
        self.to_env = ActionPipeline(config.connectors, spaces.parts())
        self.to_model = ObservationPipeline(config.connectors, self.to_env.spaces)
        self.spaces = self.to_model.spaces
        self.network = algorithm_class(config).make_network(config, self.spaces).eval()
        self.network.to(device)
        self._distribution = self.network.distribution.forward
        self.remembers = bool(self.to_model or self.network.state_shapes)
        """Whether the policy has state, which is so with a core or any observation connector."""
        self._check_mask = MaskCheck(self.spaces)

    def see(
        self, observations: Parts, starts: Array, rewards: Array | None, state: State
    ) -> tuple[Tensors, State]:
        """Applies the observation connectors, and returns the model's inputs and the new state.

        The state is first cleared where `starts` [N] marks an episode's first observation.
        """
        inputs = {name: torch.from_numpy(array) for name, array in observations.items()}
        if not self.remembers:
            return inputs, state
        # Environments reuse their buffers, and a connector or a core may keep what it is given.
        inputs, start = {name: x.clone() for name, x in inputs.items()}, torch.tensor(starts)
        state = state or self._first_state(len(starts))
        state = {
            owner: cleared(x, start) if starts.any() else dict(x) for owner, x in state.items()
        }
        if self.to_model:
            known = torch.zeros(len(starts)) if starts.all() else None
            if rewards is not None:
                known = torch.tensor(np.where(starts, 0, rewards), dtype=torch.float32)
            inputs = self.to_model(inputs, Context(start, state["action"], {}, known), state)
        return inputs, state

    def choose(
        self, inputs: Tensors, state: State, noise: Tensor | None, final: Array | None = None
    ) -> Choice:
        """Samples actions using `noise` from `network.noise`, or takes the mode if it is None.

        `final` marks the observations that ended episodes, whose actions will be ignored.
        """
        if MASK in inputs:
            self._check_mask(inputs[MASK].numpy(), final)
        core = state.get("core", {})
        if not self._is_on_cpu:
            inputs, core = _moved(inputs, self.device), _moved(core, self.device)
        parameters, core = self.network.policy(inputs, core)
        sampled = self._distribution(parameters if noise is None else parameters + noise).mode()
        if not self._is_on_cpu:
            sampled, core = _moved(sampled, _CPU), _moved(core, _CPU)
        if self.remembers:
            state = {**state, "core": core, "action": sampled}
        return Choice(parameters, sampled, state)

    def _first_state(self, count: int) -> State:
        shapes, layout = self.network.state_shapes, self.network.distribution
        parameters = torch.zeros(count, layout.width, device=self.device)
        return {
            "core": {name: torch.zeros(count, *shape) for name, shape in shapes.items()},
            "action": _moved(layout(parameters).mode(), _CPU),
        }


def _moved(tensors: Tensors, device: torch.device) -> Tensors:
    return {name: x.to(device) for name, x in tensors.items()}
