"""Runs a saved policy in torch, as one with the user's own modules must."""

import logging

import torch

from pronk.accel.nodes import UntraceableError
from pronk.acting.inference import Given, State, check_finite
from pronk.acting.named_step import trace_step
from pronk.acting.player import MaskCheck, Player, users_components
from pronk.acting.step import PolicyStep
from pronk.acting.torch_player import TorchPlayer
from pronk.config.run import Config
from pronk.data.nesting import Parts
from pronk.data.spaces import MASK, Array
from pronk.data.tensors import Tensors

log = logging.getLogger(__name__)


class TorchInference:
    """The `Inference` of any policy."""

    def __init__(self, step: PolicyStep) -> None:
        self.remembers = step.remembers
        self.spaces = step.spaces
        self._step = step
        self._check_mask = MaskCheck(step.spaces)
        self._generator: torch.Generator | None = None

    def seed(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)

    @torch.inference_mode()
    def choose(self, given: Given, *, deterministic: bool) -> tuple[Parts, State]:
        inputs, state = self._see(given)
        places = torch.ones(len(next(iter(inputs.values()))))
        noise = None if deterministic else self._step.network.noise(places, self._generator)
        if MASK in inputs:
            self._check_mask(inputs[MASK].numpy(), None)
        choice = self._step.choose(inputs, state, noise)
        return self._step.to_env(choice.sampled), choice.state

    @torch.inference_mode()
    def value(self, given: Given) -> Array | None:
        inputs, state = self._see(given)
        values = self._step.network.raw_value(inputs, state.get("core", {}))
        return None if values is None else values.numpy()

    def player(self) -> Player:
        return TorchPlayer(self._step)

    def _see(self, given: Given) -> tuple[Tensors, State]:
        # These are copies, since torch won't share an array that is read-only.
        parts = {name: x.copy() for name, x in given.observations.items()}
        inputs, state = self._step.see_arrays(parts, given.starts, given.rewards, given.state)
        # A connector may have filled in what was missing.
        check_finite({name: x.numpy() for name, x in inputs.items()})
        return inputs, state


def graph_if_any(config: Config, step: PolicyStep) -> bytes:
    """Returns the model of a `StepGraph`, which is empty for a policy that has to run in torch."""
    try:
        return b"" if users_components(config) else trace_step(step)
    except UntraceableError as error:
        log.info("the saved policy will run in torch, since it can't be traced: %s", error)
        return b""
