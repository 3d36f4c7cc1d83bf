"""A trained policy, for use outside training."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import ArrayLike

from pronk.acting.player import MaskCheck
from pronk.acting.step import PolicyStep, State
from pronk.config.bounds import check_overrides
from pronk.config.callables import callers_objects
from pronk.data.nesting import ObservationReader, nest, unbatcher
from pronk.data.spaces import MASK, Array
from pronk.data.tensors import Tensors
from pronk.data.values import as_numbers
from pronk.errors import InputError, suggest_or_list
from pronk.host.extras import needing_extra
from pronk.models.weights import assign_saved
from pronk.runs.checkpoint import Checkpoint
from pronk.runs.directory import RunDirectory


def load_policy(
    run_dir: str | os.PathLike[str],
    checkpoint: str = "newest",
    overrides: Mapping[str, Any] | None = None,
) -> "Policy":
    """Loads the policy from a run's `newest`, `best` or named checkpoint. No service is needed.

    It imports any module that the run's config names for an algorithm, connector or network, and
    looks for a script's or a notebook's classes in the caller's. `overrides` can give such classes
    again, by dotted key, and change the `env` section.
    """
    if not isinstance(run_dir, str | os.PathLike):
        raise InputError(f"run_dir should be a run's folder or URL, not a {type(run_dir).__name__}")
    check_overrides(overrides)
    with callers_objects() as objects:
        changes = objects.named(overrides or {})
        return Policy(RunDirectory(run_dir).checkpoints.load(checkpoint, changes))


class Policy:
    """A trained policy that runs on the CPU, with a `predict` like Stable-Baselines3's.

    `predict` and `value` take these arguments:
        observation: one observation or a batch, as the environment gives it, before any connector
            (for Atari, ALE's preprocessed stack).
        state: what `predict` last returned; None starts afresh.
        episode_start: true where the observation is an episode's first, which clears its state.
        reward: the previous step's reward, for a policy that reads it.
        action_mask: `info["action_mask"]` or `env.action_masks()`, for an environment that has
            one. `predict` also takes it as `action_masks`, like MaskablePPO's.
        agent: whose observation it is, in a multi-agent run with several policies.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.config = checkpoint.config
        self.checkpoint, self.env_steps = checkpoint.name, checkpoint.progress.env_steps
        self.spaces = spaces = checkpoint.spaces.padded_to(self.config.env.max_entities).env
        self.observation_space, self.action_space = spaces.observation, spaces.action
        self.agents = spaces.agents
        """In a multi-agent run, the name of each agent's policy."""
        self._generator: torch.Generator | None = None
        self._saved = replace(checkpoint, network={}, training={})
        self._policies: dict[str, Policy] = {}
        if spaces.policies:
            each = map(Policy, checkpoint.each_policy())
            self._policies = dict(zip(spaces.policies, each, strict=True))
            return
        with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random stream alone.
            self.step = PolicyStep(checkpoint.config, spaces)
        assign_saved(self.step.network.state_dict(), checkpoint.network, checkpoint.name)
        self._check_mask = MaskCheck(self.step.spaces)
        self._reader = ObservationReader(spaces)
        self._unbatch = unbatcher(spaces.action)

    def each_policy(self) -> list["Policy"]:
        """Returns each of a multi-agent run's policies, or just this one."""
        return [*self._policies.values()] or [self]

    def for_agent(self, agent: object) -> "Policy":
        """Returns the policy that plays an agent, or the one of that name."""
        if agent is None and not self._policies:
            return self
        if not self.agents:
            raise InputError("this policy is for a single agent, so it takes no `agent=`")
        if (name := self.agents.get(str(agent), str(agent))) not in self.agents.values():
            problem = "this run has several policies, so give `agent=`"
            problem = problem if agent is None else f"there is no agent {agent!r}"
            raise InputError(problem + suggest_or_list(name, self.agents))
        return self._policies.get(name, self)

    def saved_opponent(self, name: str) -> "Policy | None":
        """Returns a self-play opponent as this checkpoint holds it, or None for a scripted one."""
        blob = self._saved.opponents.get(name)
        return Policy(replace(self._saved, network=safetensors.numpy.load(blob))) if blob else None

    def seed(self, seed: int) -> None:
        """Samples actions from a private generator with this seed, not from torch's global one."""
        generator = torch.Generator().manual_seed(seed)
        for policy in self.each_policy():
            policy._generator = generator

    @torch.inference_mode()
    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
        *,
        reward: ArrayLike | None = None,
        action_mask: Any = None,
        action_masks: Any = None,
        agent: object = None,
    ) -> tuple[Any, State | None]:
        """Returns actions that are ready for `step`, and the state for the next call."""
        action_mask = action_masks if action_mask is None else action_mask
        if (own := self.for_agent(agent)) is not self:
            given = observation, state, episode_start, deterministic
            return own.predict(*given, reward=reward, action_mask=action_mask)
        inputs, state = self._prepare_inputs(observation, state, episode_start, reward, action_mask)
        places = torch.ones(len(next(iter(inputs.values()))))
        noise = None if deterministic else self.step.network.noise(places, self._generator)
        if MASK in inputs:
            self._check_mask(inputs[MASK].numpy(), None)
        choice = self.step.choose(inputs, state, noise)
        actions = self.step.to_env(choice.sampled)
        if self._reader.is_single(observation):
            return self._unbatch(actions)[0], choice.state or None
        return nest(self.action_space, iter(actions.values())), choice.state or None

    @torch.inference_mode()
    def value(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: ArrayLike | None = None,
        *,
        reward: ArrayLike | None = None,
        action_mask: Any = None,
        agent: object = None,
    ) -> Array:
        """Returns the expected discounted return, in raw reward units but after any clipping.

        With several tasks, a last axis has the value in each, in the order of their sorted names.
        """
        if (own := self.for_agent(agent)) is not self:
            given = observation, state, episode_start
            return own.value(*given, reward=reward, action_mask=action_mask)
        if self.spaces.state_size:
            raise InputError(
                "this run's critic reads the environment's state, so an observation has no value "
                "by itself; train with model.central_critic=false to get one"
            )
        inputs, state = self._prepare_inputs(observation, state, episode_start, reward, action_mask)
        if (raw := self.step.network.raw_value(inputs, state.get("core", {}))) is None:
            raise InputError(f"the policy of {self.config.algo.name} has no value function")
        values: Array = raw.numpy()
        return values[0] if self._reader.is_single(observation) else values

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the policy as an ONNX model, as `pronk export` does."""
        with needing_extra("export"):
            from pronk.export import export
        for file, policy in self.export_files(Path(path)).items():
            export(policy, file)

    def export_files(self, path: Path) -> dict[Path, "Policy"]:
        """Returns the file of each policy. With several, each has its name after `path`'s stem."""
        names = [re.sub(r"[^\w-]", "_", name) for name in self._policies]
        if len({*names}) < len(names):
            names = [f"{i}-{name}" for i, name in enumerate(names)]
        files = [path.with_stem(f"{path.stem}-{name}") for name in names] or [path]
        return dict(zip(files, self.each_policy(), strict=True))

    def _prepare_inputs(
        self,
        observation: Any,
        state: State | None,
        episode_start: ArrayLike | None,
        reward: ArrayLike | None,
        action_mask: Any,
    ) -> tuple[Tensors, State]:
        if (action_mask is not None) != bool(self.spaces.info_mask):
            need = "needs" if action_mask is None else "wasn't trained with"
            raise InputError(f"this policy {need} `action_mask=`, from `info` or `action_masks()`")
        reader, info = self._reader, {MASK: action_mask}
        if reader.is_single(observation):
            reader.write(parts := reader.zeros(1), 0, observation, info)
            reader.check(parts)
        else:  # Copies, since torch won't share an array that is read-only.
            parts = {name: x.copy() for name, x in reader.read_batch(observation, info).items()}
        count = len(next(iter(parts.values())))
        if state and (state_count := len(next(iter(state["action"].values())))) != count:
            raise InputError(
                f"the state is of {state_count} environments, and the observations of {count}"
            )
        starts = _per_observation(episode_start, count, "episode_start", not state)
        if self.step.remembers and not state and not starts.all():
            raise InputError("in mid-episode this policy needs the state that `predict` last gave")
        rewards = None if reward is None else _per_observation(reward, count, "reward", 0.0)
        inputs, state = self.step.see_arrays(parts, starts, rewards, state or {})
        _check_finite(inputs)  # A connector may have filled in what was missing.
        return inputs, state


def _check_finite(inputs: Tensors) -> None:
    """Training refuses such inputs, and the network would give an arbitrary action for them."""
    for name, values in inputs.items():
        if values.is_floating_point() and not (finite := np.isfinite(values.numpy())).all():
            place = np.argwhere(~finite)[0]
            raise InputError(
                f"{name} holds {values[tuple(place)].item()} at index {place[1:].tolist()} of "
                f"observation {place[0]}, and the policy takes only finite numbers"
            )


def _per_observation(given: ArrayLike | None, count: int, name: str, default: float) -> Array:
    values = as_numbers(name, default if given is None else given).ravel().astype(type(default))
    if len(values) not in (1, count):
        raise InputError(f"{name} has {len(values)} values, for {count} observations")
    return np.broadcast_to(values, count)
