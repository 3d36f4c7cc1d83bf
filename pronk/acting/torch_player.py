"""A player that runs its policy in torch. It takes any network, on any device."""

import logging

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from pronk.acting.player import MaskCheck, Record
from pronk.acting.step import Choice, PolicyStep, State
from pronk.config.run import Config
from pronk.data.nesting import Parts
from pronk.data.seeds import GlobalStreams
from pronk.data.spaces import MASK, Array, EnvSpaces
from pronk.data.tensors import Tensors
from pronk.errors import InputError
from pronk.models.precision import encode_in_bfloat16, keep_in_bfloat16, wants_bfloat16
from pronk.models.weights import assign, state_reader

log = logging.getLogger(__name__)


class TorchPlayer:
    """An `ActorPlayer` for stretches of `steps` steps.

    Only its own methods are in inference mode, since an environment may need autograd.
    """

    def __init__(self, step: PolicyStep, steps: int = 1) -> None:
        self.step = step
        self.spaces = step.spaces
        self.state_shapes = step.network.state_shapes
        self.extra_shapes = step.network.extra_shapes
        self._steps = steps
        self._read_weights = state_reader(step.network)
        self._check_mask = MaskCheck(step.spaces)
        self._inputs: Tensors = {}
        self._state: State = {}
        self._choices: list[Choice] = []
        self._noises: tuple[Tensor | None, ...] = (None,) * steps

    @property
    def inputs(self) -> Parts:
        return _arrays(self._inputs)

    @property
    def core(self) -> Parts:
        return _arrays(self._state.get("core", {}))

    @property
    def memory(self) -> list[Array]:
        return [
            tensors[name].numpy() for tensors in self._state.values() for name in sorted(tensors)
        ]

    # If a module replaced a buffer in inference mode, only that mode can write to it.
    @torch.inference_mode()
    def load(self, weights: bytes) -> None:
        assign(self._read_weights(), safetensors.numpy.load(weights))

    def explore(self, places: Array, seed: int | None) -> None:
        device = self.step.device
        self._places = torch.tensor(places).float().to(device).expand(self._steps, -1)
        self._generator = None if seed is None else torch.Generator(device).manual_seed(seed)

    @torch.inference_mode()
    def start(self, observations: Parts) -> None:
        starts = np.ones(self._places.shape[1], bool)
        self._inputs, self._state = self.step.see_arrays(observations, starts, None, {})

    @torch.inference_mode()
    def begin(self) -> None:
        self._choices.clear()
        if self._generator:
            with self.step.device:
                self._noises = self.step.network.noise(self._places, self._generator).unbind()

    def choose(self, final: Array) -> Parts:
        if MASK in self._inputs:
            self._check_mask(self._inputs[MASK].numpy(), final)
        with torch.inference_mode():
            noise = self._noises[len(self._choices)]
            choice = self.step.choose(self._inputs, self._state, noise)
            self._state = choice.state
            self._choices.append(choice._replace(state={}))
            return self.step.to_env(choice.sampled)

    def see(self, observations: Parts, starts: Array, rewards: Array) -> None:
        self._inputs, self._state = self._seen(observations, starts, rewards)

    def preview(self, observations: Parts, rewards: Array) -> Parts:
        return _arrays(self._seen(observations, np.zeros(len(rewards), bool), rewards)[0])

    @torch.inference_mode()
    def record(self) -> Record:
        parameters = torch.stack([choice.parameters for choice in self._choices])
        actions = {
            name: torch.stack([choice.sampled[name] for choice in self._choices])
            for name in self.spaces.actions
        }
        taken = {name: x.to(self.step.device) for name, x in actions.items()}
        places = self._places[: len(parameters)]
        log_probs, extras = self.step.network.record(parameters, taken, places)
        return Record(_arrays(actions), log_probs.numpy(force=True), _arrays(extras))

    def _seen(self, observations: Parts, starts: Array, rewards: Array) -> tuple[Tensors, State]:
        if not self.step.remembers:
            return self.step.see_arrays(observations, starts, rewards, self._state)
        with torch.inference_mode():
            return self.step.see_arrays(observations, starts, rewards, self._state)


def actors_player(config: Config, spaces: EnvSpaces, *, evaluates: bool = False) -> TorchPlayer:
    """Builds an actor's player on `actors.device`. One that `evaluates` is in full precision."""
    device = torch.device(config.actors.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise InputError(f"actors.device is cuda, and torch {torch.__version__} finds no GPU here")
    # A user's network may reseed the global generators, which the environments draw from.
    with GlobalStreams().active():
        step = PolicyStep(config, spaces, device)
    if evaluates:
        return TorchPlayer(step)
    if config.actors.precision == "int8":
        log.warning("actors.precision=int8 has no effect in torch, so this actor uses float32")
    if wants_bfloat16(config.actors.precision, config.model, step.spaces, device):
        encode_in_bfloat16(step.network, device)
        keep_in_bfloat16(step.network)
    return TorchPlayer(step, config.algo.unroll_steps)


def _arrays(tensors: Tensors) -> Parts:
    return {name: x.numpy(force=True) for name, x in tensors.items()}
