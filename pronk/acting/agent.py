"""A network together with its connectors. Actors and loaded policies both act through it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronk.algorithms.registry import algorithm_class
from pronk.config.run import Config
from pronk.connectors.acting import ActionPipeline, ObservationPipeline
from pronk.connectors.interface import Context
from pronk.data.nesting import Parts
from pronk.data.spaces import MASK, Array, EnvSpaces
from pronk.data.tensors import Tensors, cleared
from pronk.errors import PronkError

State = dict[str, Tensors]
"""The state of N environments, by owner: "core", "action" (the previous one) or a connector.

Pass an empty dict on the first step.
"""


class NoLegalActionError(PronkError, ValueError):
    """An action mask rules out every choice."""


class Choice(NamedTuple):
    """The actions chosen for N environments."""

    parameters: Tensor
    """[N, P]: the parameters of the action distribution."""
    sampled: Tensors
    """[N, ...] for each part of the action, before the action connectors."""
    state: State
    """The state to pass to the next call of `Agent.see`."""


class Agent:
    """Turns observations into actions: call `see`, then `choose`, then `to_env`.

    It holds no episode state. Callers keep the `State` and pass it back in.
    """

    def __init__(self, config: Config, spaces: EnvSpaces) -> None:
        self.to_env = ActionPipeline(config.connectors, spaces.parts())
        self.to_model = ObservationPipeline(config.connectors, self.to_env.spaces)
        self.spaces = self.to_model.spaces
        self.network = algorithm_class(config).make_network(config, self.spaces).eval()
        self._distribution = self.network.distribution.forward
        self.remembers = bool(self.to_model or self.network.state_shapes)
        """Whether the policy has state, which is so with a core or any observation connector."""
        choices = self.spaces.choices
        self._first_choices = choices.cumsum() - choices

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
            legal = np.logical_or.reduceat(inputs[MASK].numpy(), self._first_choices, axis=1).all(1)
            if not (legal if final is None else legal | final).all():
                raise NoLegalActionError(f"{MASK} allows no action, in an episode that isn't over")
        parameters, core = self.network.policy(inputs, state.get("core", {}))
        sampled = self._distribution(parameters if noise is None else parameters + noise).mode()
        if self.remembers:
            state = {**state, "core": core, "action": sampled}
        return Choice(parameters, sampled, state)

    def _first_state(self, count: int) -> State:
        shapes, layout = self.network.state_shapes, self.network.distribution
        return {
            "core": {name: torch.zeros(count, *shape) for name, shape in shapes.items()},
            "action": layout(torch.zeros(count, layout.width)).mode(),
        }
