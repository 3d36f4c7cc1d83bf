"""The `env` section."""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from pronk.config.component import Component, one_of
from pronk.config.section import Count, Fraction, Number, Section, Timeout, Whole, as_list
from pronk.data.padded import DEFAULT_MAX_ENTITIES
from pronk.data.spaces import MAX_TASKS
from pronk.errors import InputError, suggest

ANY_ATTRIBUTE = "*"
"""Stands for the attributes of environments that can't list them."""


class AtariConfig(Section):
    """Preprocessing for Atari games. A run says where these differ from the game's id."""

    frame_size: Annotated[Count, Field(ge=8, le=210)] = 84
    """Side of the greyscale frames, in pixels. The recipe `atari-cpu` has smaller ones."""
    frame_skip: Annotated[Count, Field(le=1000)] = 4
    """Emulator frames per step. The last two are max-pooled."""
    frame_stack: Annotated[Count, Field(le=256)] = 4
    """Frames per observation."""
    sticky_actions: Fraction | None = None
    """Chance per frame of repeating the previous action. null is the id's: 0.25 for v0 and v5."""
    noop_max: Annotated[Whole, Field(le=100_000)] = 30
    """Maximum random no-op frames at a game's start."""
    fire_on_reset: bool = True
    """Press FIRE at the start of a game that has that action."""
    full_action_space: bool = False
    """Use all 18 actions, not only those that the game uses."""
    terminal_on_life_loss: bool = True
    """A lost life ends the training episode. Reported returns still cover whole games."""
    max_frames: Annotated[Count, Field(lt=2**31)] = 108_000
    """Frames before a game is truncated."""


def _by_key(given: Any) -> Any:
    """Turns a list into a mapping, and nested mappings into keys like `stats/speed`."""
    if isinstance(given, list | tuple) and all(isinstance(key, str) for key in given):
        return dict.fromkeys(given, "last")
    if not isinstance(given, Mapping):
        return given
    flat: dict[str, Any] = {}
    for key, value in given.items():
        inner = _by_key(value)
        is_nested = isinstance(inner, Mapping)
        flat |= {f"{key}/{name}": x for name, x in inner.items()} if is_nested else {key: value}
    return flat


def with_sums(metrics: Any, costs: Iterable[str]) -> Any:
    """Returns `env.metrics`, as it was given, with the sum of each of the `constraints`."""
    by_key = _by_key(metrics or {})
    if not isinstance(by_key, dict):
        return metrics
    for key in costs:
        if by_key.setdefault(key, "sum") != "sum":
            raise ValueError(f"constraints.{key} limits a sum, so env.metrics.{key} must be `sum`")
    return by_key


InfoKeys = Annotated[dict[str, Literal["last", "mean", "sum", "max"]], BeforeValidator(_by_key)]
Id = Annotated[str, Field(min_length=1)]
Name = Annotated[Id, BeforeValidator(lambda x: str(x) if type(x) is int else x)]
"""An agent's or a policy's name. PettingZoo allows numbers too."""
Wrappers = tuple[Annotated[Component, one_of()], ...]


class TaskConfig(Section):
    """One of several tasks. It has the `env` section's settings, except for these."""

    id: Id | None = None
    """The task's environment. null is `env.id`."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Added to `env.kwargs`."""
    wrappers: Wrappers = ()
    """Applied after `env.wrappers`."""


def _by_name(given: Any) -> Any:
    """Names the tasks of a list by their `name`, or else by their ids and arguments."""
    if isinstance(given, Mapping):
        return {str(name): {"id": x} if isinstance(x, str) else x for name, x in given.items()}
    if not isinstance(given, list | tuple):
        raise ValueError("should be a list of ids, or of {id: ID, kwargs: {...}}")
    named = {}
    for task in given:
        task = dict(task) if isinstance(task, Mapping) else {"id": task}
        kwargs = task.get("kwargs")
        words = [f"{k}={x}" for k, x in kwargs.items()] if isinstance(kwargs, Mapping) else []
        name = str(task.pop("name", " ".join([str(task.get("id") or ""), *words]).strip()))
        if not name or name in named:
            raise ValueError(
                f"should give each task a `name` of its own, not {name!r} twice or none"
            )
        named[name] = task
    return named


Tasks = Annotated[dict[Id, TaskConfig], Field(max_length=MAX_TASKS), BeforeValidator(_by_name)]


def _finite(values: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(values, allow_nan=False)
    except ValueError:
        raise ValueError("should have only finite numbers") from None
    return values


AttributeValues = Annotated[dict[str, JsonValue], AfterValidator(_finite)]


class Stage(Section):
    """One stage of a curriculum. It begins as soon as either of its conditions is met."""

    steps: Whole | None = None
    """Begin at this many steps of the run."""
    return_mean: Number | None = None
    """Begin at this mean return, over a full `metrics.return_window` of the stage before."""
    attributes: AttributeValues
    """The stage's changes to `env.attributes`."""

    def is_due(self, steps: int, score: float | None) -> bool:
        pairs = (steps, self.steps), (score, self.return_mean)
        return any(x is not None and limit is not None and x >= limit for x, limit in pairs)

    @model_validator(mode="after")
    def _check_condition(self) -> Self:
        if self.steps is None and self.return_mean is None:
            raise ValueError("should have `steps` or `return_mean`, to say when the stage begins")
        return self


def check_attributes(wanted: Iterable[str], known: Collection[str]) -> None:
    """Raises if the environments, which have the attributes `known`, lack a `wanted` one."""
    for name in wanted:
        if name not in known and ANY_ATTRIBUTE not in known:
            hint = suggest(name, known) or "; define it in the environment's __init__"
            raise InputError(f"the environment has no attribute {name!r} that can be set{hint}")


class EnvConfig(Section):
    """The environment's settings."""

    id: Id
    """A Gymnasium id, `module:Id-v0`, or `module:callable`. The working directory is importable."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """The environment's keyword arguments."""
    secrets: dict[Id, Id] = Field(default_factory=dict)
    """More keyword arguments, each with the name of the environment variable that holds it."""
    wrappers: Wrappers = ()
    """Wrappers as `module:name`, innermost first. Loaded policies don't apply them."""
    tasks: Tasks = Field(default_factory=dict)
    """Several tasks for one policy: a list, or a mapping by name, of ids or of `{id, kwargs,
    wrappers}`."""
    policies: dict[Id, Annotated[tuple[Name, ...], BeforeValidator(as_list)]] = Field(
        default_factory=dict
    )
    """With several agents, the agents of each named policy, such as `{hunter: [wolf_*]}`. Other
    agents share a policy if they have the same spaces and role."""
    policy_per_role: bool = True
    """Agents of different roles, such as `thief` and `guard_0`, don't share a policy."""
    frozen_policies: Annotated[tuple[Name, ...], BeforeValidator(as_list)] = ()
    """Policies that play but are not trained. Their weights come from `init.run_dir`."""
    attributes: AttributeValues = Field(default_factory=dict)
    """Attributes to set on each environment. A curriculum or a callback may change them."""
    curriculum: tuple[Stage, ...] = ()
    """Stages in order, each `{steps: N, attributes: {...}}` or with `return_mean` for `steps`."""
    ignore_parts: tuple[str, ...] = ()
    """Parts of the observation to leave out, by name."""
    max_entities: Annotated[Count, Field(le=2**16)] = DEFAULT_MAX_ENTITIES
    """The most entities in a `Sequence`, and nodes in a `Graph`. A graph may have four times as
    many edges."""
    use_action_masks: bool = True
    """Obey the environment's `action_masks()` method, if it has one."""
    concurrent: bool | None = None
    """Step an actor's environments on threads. null does so if their first steps mostly wait."""
    expensive_steps: bool = False
    """Steps are worth more than the time that they take, so choose the recipe for slow ones."""
    metrics: InfoKeys = Field(default_factory=dict)
    """Keys of `info` to log: a list, or a mapping to each episode's `last`, `mean`, `sum` or
    `max`."""
    step_timeout_seconds: Timeout = 60.0
    """If a step takes longer than this, the actor exits and is replaced."""
    reset_timeout_seconds: Timeout = 600.0
    """The time limit for making or resetting an environment."""
    checksum: str | None = None
    """Pronk sets this from a script's own environment. If it changes, earlier returns lapse."""
    atari: AtariConfig = AtariConfig()

    def arguments(self) -> dict[str, Any]:
        """Returns `kwargs`, together with the values that this process has for `secrets`."""
        for key, variable in self.secrets.items():
            if variable not in os.environ:
                raise InputError(f"env.secrets.{key}: the variable {variable} is not set")
        return {**self.kwargs, **{key: os.environ[x] for key, x in self.secrets.items()}}

    def each_task(self) -> dict[str, Self]:
        """Returns each task's own section by its name, in the order of the tasks' indexes."""
        return {
            name: self.model_copy(
                update={
                    "id": task.id or self.id,
                    "kwargs": {**self.kwargs, **task.kwargs},
                    "wrappers": self.wrappers + task.wrappers,
                    "tasks": {},
                }
            )
            for name, task in sorted(self.tasks.items())
        } or {self.id: self}

    def whole_rounds(self, episodes: int) -> int:
        """Rounds a number of episodes up, so that every task can have equally many."""
        return episodes + -episodes % (len(self.tasks) or 1)

    @property
    def attribute_names(self) -> list[str]:
        """The attributes that are set from the start, or by any stage of the curriculum."""
        return [*self.attributes, *(name for stage in self.curriculum for name in stage.attributes)]

    @property
    def task_names(self) -> list[str]:
        """The tasks' names in the order of their indexes, or none unless there are several."""
        return sorted(self.tasks) if len(self.tasks) > 1 else []

    @model_validator(mode="before")
    @classmethod
    def _take_id_from_tasks(cls, given: Any) -> Any:
        if isinstance(given, dict) and "id" not in given and given.get("tasks"):
            with suppress(ValueError, TypeError, KeyError):  # The field's own check explains it.
                return {**given, "id": next(iter(_by_name(given["tasks"]).values()))["id"]}
        return given
