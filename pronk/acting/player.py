"""The interface through which actors and evaluation run a policy. It needs no torch."""

import importlib.util
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from pronk.config.algorithms import BUILT_IN
from pronk.config.importing import is_traceable
from pronk.config.run import Config
from pronk.data.chunk import Shaped
from pronk.data.nesting import Parts
from pronk.data.spaces import MASK, Array, Spaces
from pronk.errors import PronkError


class NoLegalActionError(PronkError, ValueError):
    """An action mask rules out every choice."""


class Record(NamedTuple):
    """What a chunk holds about the choices of some steps. Each array is [steps, N, ...]."""

    actions: Parts
    log_probs: Array
    extras: Parts


class Player(Protocol):
    """A policy that plays in N environments, in stretches of up to T steps, and keeps their state.

    After `explore` and `start`, each stretch is `begin`, then `choose` and `see` for each step.
    Later calls may overwrite any array but the environment's actions.
    """

    spaces: Spaces
    """The spaces after the connectors."""

    @property
    def memory(self) -> list[Array]:
        """Views [N, ...] of all that it carries from one step to the next, which may be changed."""

    def explore(self, places: Array, seed: int | None) -> None:
        """Seeds the sampling. With None, the player takes the likeliest actions.

        `places` [N] is as in `PolicyNetwork.noise`.
        """

    def start(self, observations: Parts) -> None:
        """Takes the first observations of new episodes in all the environments."""

    def begin(self) -> None:
        """Begins a stretch, and draws all of its noise."""

    def choose(self, final: Array) -> Parts:
        """Returns the environments' next actions. Those where `final` [N] is true are ignored."""

    def see(self, observations: Parts, starts: Array, rewards: Array) -> None:
        """Takes a step's results. `starts` [N] marks the observations that begin episodes."""


class ActorPlayer(Player, Shaped, Protocol):
    """A player that also takes new weights, and tells what a chunk needs to know of a stretch."""

    @property
    def inputs(self) -> Parts:
        """The latest observations, after the connectors."""

    @property
    def core(self) -> Parts:
        """The recurrent state that the next choice starts from."""

    def load(self, weights: bytes) -> None:
        """Replaces the weights with those in a safetensors blob. Call it between stretches."""

    def preview(self, observations: Parts, rewards: Array) -> Parts:
        """Returns the `inputs` that would follow if no episode began. Call `see` afterwards."""

    def record(self) -> Record:
        """Returns the stretch's actions as they were sampled, and their log-probabilities."""


class MaskCheck:
    """Refuses an action mask that leaves an unfinished episode with no legal action."""

    def __init__(self, spaces: Spaces) -> None:
        self._first_choices = spaces.choices.cumsum() - spaces.choices

    def __call__(self, mask: Array, final: Array | None) -> None:
        legal = np.logical_or.reduceat(mask, self._first_choices, axis=1).all(1)
        if not (legal if final is None else legal | final).all():
            raise NoLegalActionError(f"{MASK} allows no action, in an episode that isn't over")


def users_components(config: Config) -> list[tuple[str, str]]:
    """Returns the key and the name of each class of the user's that the policy may run."""
    model, connectors = config.model, config.connectors
    components = {
        "model.encoder": [model.encoder],
        **{f"model.parts.{key}.encoder": [part.encoder] for key, part in model.parts.items()},
        "model.core": [model.core],
        "connectors.observations": connectors.observations,
        "connectors.actions": connectors.actions,
    }
    algorithm = [] if config.algo.name in BUILT_IN else [("algo.name", config.algo.name)]
    named = [(key, x.name) for key, listed in components.items() for x in listed if ":" in x.name]
    return algorithm + named


def reason_for_torch(config: Config) -> str | None:
    """Returns the setting that makes actors run the policy in torch, or None if none does."""
    return next(_reasons_for_torch(config), None)


def _reasons_for_torch(config: Config) -> Iterator[str]:
    for key, name in users_components(config):
        # A connector's spaces are needed before the learner has any graphs.
        may_be_traced = not key.startswith("connectors.") and importlib.util.find_spec("torch")
        if not (may_be_traced and is_traceable(key, name)):
            yield f"{key}={name}" if key == "algo.name" else f"{name} in {key}"
    if config.actors.device != "cpu":
        yield f"actors.device={config.actors.device}"
    if config.actors.precision == "bfloat16":
        yield "actors.precision=bfloat16"
