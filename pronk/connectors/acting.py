"""The observation and action pipelines, which run wherever the policy runs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from pronk.config.connectors import ConnectorsConfig
from pronk.config.importing import Factory, build
from pronk.connectors import actions, observations
from pronk.connectors.interface import ActionConnector, Context, ObservationConnector
from pronk.data.nesting import Parts
from pronk.data.spaces import MASK, Leaf, Spaces, mask_space, shape_of, value_range
from pronk.data.tensors import Tensors, torch_dtype
from pronk.errors import InputError

_FOR_OBSERVATIONS: dict[str, Factory] = {
    "frame_stack": observations.FrameStack,
    "resize": observations.Resize,
    "grayscale": observations.Grayscale,
    "previous_action": observations.PreviousAction,
    "previous_reward": observations.PreviousReward,
}
_FOR_ACTIONS: dict[str, Factory] = {
    "scale_actions": actions.ScaleActions,
    "clip_actions": actions.ClipActions,
}


class ActionPipeline:
    """Converts sampled actions to the environment's. `spaces` has the model's action spaces."""

    def __init__(self, config: ConnectorsConfig, spaces: Spaces) -> None:
        self._env = spaces.actions
        self._dtypes = {name: np.dtype(leaf.dtype) for name, leaf in spaces.actions.items()}
        self._has_custom = any(component.name not in _FOR_ACTIONS for component in config.actions)
        self._connectors: list[ActionConnector] = []
        for component in reversed(config.actions):  # Work backwards from the env's spaces.
            connector = build("connectors.actions", component, _FOR_ACTIONS, spaces)
            spaces = spaces.changed("actions", getattr(connector, "inputs", {}))
            self._connectors.insert(0, connector)
        self.spaces = spaces
        choices = {
            n: value_range(x)[0] for n, x in spaces.actions.items() if not isinstance(x, Box)
        }
        self._starts = {name: torch.tensor(x) for name, x in choices.items() if x.any()}

    def __call__(self, sampled: Tensors) -> Parts:
        """Returns the environment's actions as new arrays, which it is free to modify."""
        parts = self.connect(sampled)
        return {name: parts[name].numpy().astype(dtype) for name, dtype in self._dtypes.items()}

    def undone(self, given: Parts) -> Parts:
        """Returns what was sampled for the environment's actions, with built-in connectors."""
        parts = {name: torch.tensor(x.astype(np.float64)) for name, x in given.items()}
        for connector in reversed(self._connectors):
            if isinstance(connector, actions.ScaleActions):
                parts |= connector.undone(parts)
        parts |= {name: parts[name] - start for name, start in self._starts.items()}
        return {
            name: parts[name].numpy().astype(np.float32 if isinstance(leaf, Box) else np.int64)
            for name, leaf in self._env.items()
        }

    def connect(self, sampled: Tensors) -> Tensors:
        """Applies the connectors, without the final cast to the environment's dtypes."""
        parts = sampled | {name: sampled[name] + start for name, start in self._starts.items()}
        if self._has_custom:  # A user's connector must not modify the actions that get recorded.
            parts = {name: x.clone() for name, x in parts.items()}
        for connector in self._connectors:
            parts |= connector(parts)
        if self._has_custom:
            count = next(iter(sampled.values())).shape[0]
            for name, leaf in self._env.items():
                parts[name] = _checked(parts.get(name), leaf, count, f"connectors.actions: {name}")
        return {name: _rounded_for(parts[name], dtype) for name, dtype in self._dtypes.items()}


class ObservationPipeline:
    """Converts the environment's observations to the model's inputs, described by `spaces`."""

    def __init__(self, config: ConnectorsConfig, spaces: Spaces) -> None:
        self._connectors: dict[str, ObservationConnector] = {}
        for index, component in enumerate(config.observations):
            connector = build("connectors.observations", component, _FOR_OBSERVATIONS, spaces)
            if not isinstance(getattr(connector, "outputs", None), Mapping):
                raise InputError(
                    f"{component.name} should have `outputs`: its parts' spaces by name"
                )
            spaces = spaces.changed("observations", connector.outputs)
            if getattr(connector, "stacks", False):
                spaces = replace(spaces, stacked=spaces.stacked | connector.outputs.keys())
            self._connectors[f"connector {index} ({component.name})"] = connector
        if MASK in spaces.observations:  # A connector may have made it, in any form.
            size = math.prod(shape_of(spaces.observations[MASK]))
            spaces = spaces.changed("observations", {MASK: mask_space(size)})
        self.spaces = spaces

    def __bool__(self) -> bool:
        return bool(self._connectors)

    def __call__(self, parts: Tensors, context: Context, memories: dict[str, Tensors]) -> Tensors:
        """Applies the connectors in order, and keeps each one's state in `memories`."""
        for key, connector in self._connectors.items():
            produced = connector(parts, replace(context, memory=memories.setdefault(key, {})))
            for name, leaf in connector.outputs.items():
                if leaf is not None:
                    part = _checked(
                        produced.get(name), leaf, context.start.shape[0], f"{key}: {name}"
                    )
                    # Cast to the declared dtype, so the actor and the learner see the same values.
                    parts[name] = part.to(torch_dtype(leaf.dtype))
        if MASK in parts:
            parts[MASK] = parts[MASK].flatten(1).bool()
        return {name: parts[name] for name in self.spaces.observations}


def _checked(given: Tensor | None, leaf: Leaf, count: int, what: str) -> Tensor:
    shape = (count, *shape_of(leaf))
    if given is None or given.shape != shape:
        found = "is missing" if given is None else f"has shape {list(given.shape)}"
        raise InputError(f"{what} {found}, and should be a tensor of shape {list(shape)}")
    return torch.as_tensor(given)


def _rounded_for(actions: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return actions.round() if dtype.kind != "f" and actions.is_floating_point() else actions
