"""A trained policy, for use outside training."""

import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.numpy
from numpy.typing import ArrayLike

from pronk.acting.inference import Given, GraphInference, Inference, State
from pronk.acting.step_graph import StepGraph
from pronk.config.bounds import check_overrides
from pronk.config.callables import callers_objects
from pronk.connectors.outputs import model_spaces
from pronk.data.nesting import ObservationReader, nest, unbatcher
from pronk.data.spaces import MASK, Array, without_parts
from pronk.data.values import as_numbers
from pronk.errors import InputError, suggest_or_list
from pronk.models.sizes import critic_parts
from pronk.runs.checkpoint import Checkpoint
from pronk.runs.directory import RunDirectory

if TYPE_CHECKING:
    from pronk.acting.step import PolicyStep

_MOST_CALLS_WITHOUT_STATE = 10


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
            (for Atari, ALE's preprocessed stack). It needn't have the critic's own parts.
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
        self._saved = replace(checkpoint, training={}, replay={})
        self._policies: dict[str, Policy] = {}
        if spaces.policies:
            each = map(Policy, checkpoint.each_policy())
            self._policies = dict(zip(spaces.policies, each, strict=True))
            return
        self._unbatch = unbatcher(spaces.action)
        self.graph: StepGraph | None = None
        """A built-in policy's step. Any other policy runs in torch."""
        self.inference = self._make_inference(checkpoint)
        self._critic_parts = critic_parts(self.config.model, self.inference.spaces)
        unread = spaces.parts().observations.keys() & self._critic_parts
        observation = without_parts(spaces.observation, unread)
        self.acting_spaces = replace(spaces, observation=observation)
        """The spaces without the parts that only the critic sees."""
        self._reader = ObservationReader(self.acting_spaces)
        self._calls_without_state = 0

    @cached_property
    def step(self) -> "PolicyStep":
        """The network and the connectors, in torch."""
        import torch

        from pronk.acting.step import PolicyStep
        from pronk.models.weights import assign_saved

        with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random stream alone.
            step = PolicyStep(self.config, self.spaces)
        assign_saved(step.network.state_dict(), self._saved.network, self.checkpoint)
        return step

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
        """Samples actions from a private generator with this seed, and not from a global one."""
        for number, policy in enumerate(self.each_policy()):
            policy.inference.seed((seed + number) % 2**64)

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
        is_single = self._reader.is_single(observation)
        step = self._read(observation, is_single, state, episode_start, reward, action_mask)
        if self.inference.remembers:
            self._warn_if_forgetful(is_state_given=state is not None or episode_start is not None)
        actions, state = self.inference.choose(step, deterministic=deterministic)
        if is_single:
            return self._unbatch(actions)[0], state or None
        return nest(self.action_space, iter(actions.values())), state or None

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
        if self._critic_parts:
            raise InputError(
                f"this run's critic reads {self._critic_parts[0]!r}, which a saved policy doesn't "
                "take, so it has no values; train with model.critic_parts=[] to get them"
            )
        is_single = self._reader.is_single(observation)
        step = self._read(observation, is_single, state, episode_start, reward, action_mask)
        if (values := self.inference.value(step)) is None:
            raise InputError(f"the policy of {self.config.algo.name} has no value function")
        return values[0] if is_single else values

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the policy as an ONNX model, as `pronk export` does."""
        from pronk.export.writing import export

        for file, policy in self.export_files(Path(path)).items():
            export(policy, file)

    def export_files(self, path: Path) -> dict[Path, "Policy"]:
        """Returns the file of each policy. With several, each has its name after `path`'s stem."""
        names = [re.sub(r"[^\w-]", "_", name) for name in self._policies]
        if len({*names}) < len(names):
            names = [f"{i}-{name}" for i, name in enumerate(names)]
        files = [path.with_stem(f"{path.stem}-{name}") for name in names] or [path]
        return dict(zip(files, self.each_policy(), strict=True))

    def _warn_if_forgetful(self, *, is_state_given: bool) -> None:
        """A recipe may have added the memory, so the caller needn't know of it."""
        self._calls_without_state = 0 if is_state_given else self._calls_without_state + 1
        if self._calls_without_state == _MOST_CALLS_WITHOUT_STATE:
            warnings.warn(
                "this policy has memory, and each call without `state` starts a new episode; "
                "use `action, state = policy.predict(observation, state, episode_start)`",
                stacklevel=3,
            )

    def _make_inference(self, checkpoint: Checkpoint) -> Inference:
        """Only a checkpoint that holds no graph needs torch."""
        model = next(iter(checkpoint.graphs), b"")
        if not model:
            from pronk.acting.torch_inference import TorchInference, graph_if_any

            if not (model := graph_if_any(self.config, self.step)):
                return TorchInference(self.step)
        self.graph = StepGraph(model, checkpoint.network)
        return GraphInference(self.graph, model_spaces(self.config.connectors, self.spaces))

    def _read(
        self,
        observation: Any,
        is_single: bool,
        state: State | None,
        episode_start: ArrayLike | None,
        reward: ArrayLike | None,
        action_mask: Any,
    ) -> Given:
        if (action_mask is not None) != bool(self.spaces.info_mask):
            need = "needs" if action_mask is None else "wasn't trained with"
            raise InputError(f"this policy {need} `action_mask=`, from `info` or `action_masks()`")
        reader = self._reader
        info = {} if action_mask is None else {MASK: action_mask}
        if is_single:
            reader.write(parts := reader.zeros(1), 0, observation, info)
            reader.check(parts)
        else:
            parts = reader.read_batch(observation, info)
        count = len(next(iter(parts.values())))
        if state and (state_count := _rows_of(state)) != count:
            raise InputError(
                f"the state is of {state_count} environments, and the observations of {count}"
            )
        remembers = self.inference.remembers
        starts = None
        if remembers or episode_start is not None:
            starts = _per_observation(episode_start, count, "episode_start", not state)
            if remembers and not state and not starts.all():
                raise InputError(
                    "in mid-episode this policy needs the state that `predict` last gave"
                )
        rewards = None if reward is None else _per_observation(reward, count, "reward", 0.0)
        return Given(parts, starts, rewards, state or {})


def _rows_of(state: State) -> int:
    """In torch a state is grouped by owner, and always has the previous action."""
    return len(next(iter(state.get("action", state).values())))


def _per_observation(given: ArrayLike | None, count: int, name: str, default: float) -> Array:
    values = as_numbers(name, default if given is None else given).ravel().astype(type(default))
    if len(values) not in (1, count):
        raise InputError(f"{name} has {len(values)} values, for {count} observations")
    return values if len(values) == count else values.repeat(count)
