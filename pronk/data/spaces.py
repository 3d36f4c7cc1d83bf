"""The spaces that Pronk trains on. Nested spaces are flattened into named parts."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    Graph,
    MultiBinary,
    MultiDiscrete,
    OneOf,
    Sequence,
    Space,
    Tuple,
)
from numpy.typing import NDArray

from pronk.data.padded import (
    DEFAULT_MAX_ENTITIES,
    PaddedGraph,
    PaddedRows,
    PaddedSet,
    PaddedText,
    text_length,
)
from pronk.errors import InputError, suggest_or_list

Array = NDArray[Any]
Leaf = Box | Discrete | MultiDiscrete | MultiBinary
Path = tuple[str | int, ...]

MASK = "action_mask"
"""The part that says which choices of the Discrete and MultiDiscrete actions are legal."""
STATE = "pronk.state"
"""The part of a chunk's observations that only a central critic reads."""
MAX_AGENTS = 4096
MAX_DEPTH = 16
MAX_ELEMENTS = 2**26
"""The limit on a space's elements, over all its parts. Discrete values count as one-hots."""
MAX_TASKS = 1024
MAX_CHANNELS = 16
MIN_IMAGE_SIDE = 22


class Variant(str):
    """A path's step into a `OneOf`: the number of one of its spaces, or `CHOSEN`."""


CHOSEN = Variant("index")
"""The part of a `OneOf` that says which of its spaces the value is from."""


@dataclass(frozen=True)
class EnvSpaces:
    """One environment's own spaces. Creating it raises InputError if they are unsupported."""

    observation: Space[Any]
    action: Space[Any]
    stacked: bool = False
    """Whether an observation's first axis is a stack of recent frames, zeroed at a reset."""
    info_mask: int = 0
    """The size of the action mask in `info`, or 0 if `info` has none."""
    max_entities: int = DEFAULT_MAX_ENTITIES
    """The length that each `Sequence`, and the nodes of each `Graph`, are padded to."""
    tasks: int = 1
    """The number of tasks that share these spaces."""
    state_size: int = 0
    """The width of the part `STATE`, or 0 if there is no central critic."""
    agents: Mapping[str, str] = field(default_factory=dict)
    """In a multi-agent environment, the name of each agent's policy, in the order of the seats."""
    policies: Mapping[str, "EnvSpaces"] = field(default_factory=dict)
    """If there are several policies, each one's own spaces. See `with_agents`."""

    def __post_init__(self) -> None:
        leaves(self.observation, "observation"), leaves(self.action, "action")
        if self.info_mask > MAX_ELEMENTS:
            raise InputError(f"{MASK} has more than {MAX_ELEMENTS:,} elements")

    def parts(self) -> "Spaces":
        """Returns the flattened spaces before any connector, with any mask as one flat part."""
        if self.policies:
            return joined_spaces([x.parts() for x in self.policies.values()], self.agents)
        observations: dict[str, Leaf] = {}
        mask = self.info_mask
        for name, (path, leaf) in leaves(self.observation, "observation").items():
            if path[:1] == (MASK,):
                mask += math.prod(shape_of(leaf))
            elif isinstance(leaf, PaddedRows):
                size = self.max_entities * math.prod(leaf.shape)
                check_elements(size, f"{name}, when padded,", "lower env.max_entities")
                observations[name] = leaf.padded_to(self.max_entities)
            else:
                observations[name] = leaf
        if mask:
            observations[MASK] = mask_space(mask)
        actions = {name: leaf for name, (_, leaf) in leaves(self.action, "action").items()}
        stacked = frozenset(["observation"] if self.stacked else [])
        return Spaces(self, observations, actions, stacked)

    def each_policy(self) -> list["EnvSpaces"]:
        return [*self.policies.values()] or [self]

    def __str__(self) -> str:
        return " ".join(f"{self.observation} observations and {self.action} actions".split())


@dataclass(frozen=True)
class Spaces:
    """The spaces of the model's observations and actions, by part.

    A space that is not a Dict or a Tuple is one part, `observation` or `action`. The parts of
    nested spaces are named by their keys and indexes, joined by slashes: `arm/joints`, `cameras/0`.
    """

    env: EnvSpaces
    observations: Mapping[str, Leaf]
    actions: Mapping[str, Leaf]
    stacked: frozenset[str] = frozenset()
    """The observations whose first axis is a stack of recent frames, zeroed at a reset."""
    policies: tuple["Spaces", ...] = ()
    """If there are several policies, each one's own spaces. See `joined_spaces`."""

    def each_policy(self) -> dict[str, "Spaces"]:
        """Returns each policy's spaces, by the prefix that its parts have here."""
        return {f"{i}/": x for i, x in enumerate(self.policies)} or {"": self}

    def changed(self, side: str, changes: Mapping[str, Leaf | None]) -> "Spaces":
        """Returns a copy with `changes` applied to `side`, which is "observations" or "actions".

        Each change adds or replaces a part, or drops it if the change is None.
        """
        merged = {**getattr(self, side), **changes}
        parts = {name: leaf for name, leaf in merged.items() if leaf is not None}
        leaves(Dict(parts), side.removesuffix("s"))
        stacked = self.stacked - changes.keys() if side == "observations" else self.stacked
        return replace(self, stacked=stacked, **{side: parts})  # type: ignore[arg-type]

    def padded_to(self, max_entities: int) -> "Spaces":
        """Returns a copy with room for another number of entities, which changes no weights."""
        if self.policies:
            padded = [x.padded_to(max_entities) for x in self.policies]
            return joined_spaces(padded, self.env.agents)
        observations = {
            name: x.padded_to(max_entities) if isinstance(x, PaddedRows) else x
            for name, x in self.observations.items()
        }
        env = replace(self.env, max_entities=max_entities)
        return replace(self, env=env, observations=observations)

    def frame_shape(self, name: str) -> tuple[int, ...]:
        """Returns an observation part's shape, without the frame axis if it is stacked."""
        return shape_of(self.observations[name])[name in self.stacked :]

    def image_axes(self, name: str) -> str | None:
        """`HW`, `HWC` or `CHW` if an observation's frames are images, and otherwise None."""
        leaf = self.observations[name]
        match self.frame_shape(name) if isinstance(leaf, Box) else None:
            case (_, _, _) as shape:
                return axes_of_image(shape)
            case (height, width) if leaf.dtype == np.uint8:
                is_image = name in self.stacked or min(height, width) >= MIN_IMAGE_SIDE
                return "HW" if is_image else None
        return None

    @property
    def has_images(self) -> bool:
        return any(map(self.image_axes, self.observations))

    @property
    def choices(self) -> Array:
        """How many values each element of the Discrete and MultiDiscrete actions can have."""
        each = [value_range(leaf)[1].ravel() for leaf in self.actions.values() if is_choice(leaf)]
        return np.concatenate([np.zeros(0, np.int64), *each])


def with_agents(each: Collection[EnvSpaces], agents: Mapping[str, str]) -> EnvSpaces:
    """Returns a multi-agent environment's spaces, from those of `each` policy.

    Policies are in the order of their first agents. Several become Dicts by the policies' names.
    """
    policies = dict(zip(dict.fromkeys(agents.values()), each, strict=True))
    first, *others = each
    if not others:
        return replace(first, agents=agents)
    observation = Dict({name: x.observation for name, x in policies.items()})
    action = Dict({name: x.action for name, x in policies.items()})
    return EnvSpaces(
        observation, action, state_size=first.state_size, agents=agents, policies=policies
    )


def joined_spaces(each: Collection[Spaces], agents: Mapping[str, str]) -> Spaces:
    """Returns the spaces of a chunk that has the parts of `each` policy, as `0/action` and so on.

    A column uses only the parts of its own policy.
    """
    env = with_agents([x.env for x in each], agents)
    if not env.policies:
        return replace(next(iter(each)), env=env)
    return Spaces(
        env,
        {f"{i}/{name}": x for i, own in enumerate(each) for name, x in own.observations.items()},
        {f"{i}/{name}": x for i, own in enumerate(each) for name, x in own.actions.items()},
        frozenset(f"{i}/{name}" for i, own in enumerate(each) for name in own.stacked),
        tuple(each),
    )


def leaves(space: Space[Any], whole: str) -> dict[str, tuple[Path, Leaf]]:
    """Returns the path and the space of each part, by name, with a Dict's keys sorted.

    `whole` is the name that the part gets if the space is not nested. An observation's text,
    sequences and graphs are given in their padded forms.
    """
    found = list(_walk(space, whole, ()))
    named = {"/".join(map(str, path)) or whole: (path, leaf) for path, leaf in found}
    if not found or len(named) < len(found):
        raise InputError(
            f"the {whole} space has {'two parts of one name' if found else 'no parts'}"
        )
    check_elements(sum(width_of(leaf) for _, leaf in found), f"the {whole} space")
    return named


def without_parts(space: Space[Any], names: Collection[str]) -> Space[Any]:
    """Returns an observation space without the named parts, which may be of any type.

    An empty Tuple takes the place of a Tuple's part, so that the others keep their indexes.
    """
    known: list[str] = []

    def pruned(inner: Space[Any], prefix: str) -> Space[Any]:
        if not isinstance(inner, Dict | Tuple):
            return inner
        items = inner.spaces.items() if isinstance(inner, Dict) else enumerate(inner.spaces)
        children = {key: pruned(child, f"{prefix}{key}/") for key, child in items}
        known.extend(f"{prefix}{key}" for key in children)
        kept = {key: x for key, x in children.items() if f"{prefix}{key}" not in names}
        if isinstance(inner, Dict):
            return Dict(list(kept.items()))  # type: ignore[arg-type]
        return Tuple(kept.get(index, Tuple(())) for index in children)

    result = pruned(space, "") if names else space
    for name in (name for name in names if name not in known):
        hint = suggest_or_list(name, known)
        raise InputError(f"env.ignore_parts: the observation space has no part {name!r}{hint}")
    return result


def axes_of_image(shape: tuple[int, ...]) -> str | None:
    """Returns `HWC` or `CHW` if a 3-D shape looks like an image's, and otherwise None."""
    first, middle, last = shape
    if (first == middle) != (middle == last):  # Square, like a game's board.
        return "HWC" if first == middle else "CHW"
    if min(first, last) <= MAX_CHANNELS:
        return "CHW" if first < last else "HWC"
    return None


def check_elements(count: int, what: str, advice: str = "") -> None:
    """Raises InputError if `count` is over `MAX_ELEMENTS`."""
    if count > MAX_ELEMENTS:
        raise InputError(
            f"{what} has {count:,} elements or choices, and the limit is {MAX_ELEMENTS:,}"
            + (f"; {advice}" if advice else "")
        )


def mask_space(size: int) -> Box:
    return Box(0, 1, (size,), np.bool_)  # type: ignore[arg-type]


def shape_of(leaf: Leaf) -> tuple[int, ...]:
    return tuple(leaf.shape or ())


def is_choice(leaf: Leaf) -> bool:
    """Returns whether a part is a Discrete or a MultiDiscrete."""
    return isinstance(leaf, Discrete | MultiDiscrete)


def value_range(leaf: Leaf) -> tuple[Array, Array]:
    """Returns each element's lowest value and number of values, for any part but a Box."""
    start = np.asarray(getattr(leaf, "start", 0), np.int64)
    counts = 2 if isinstance(leaf, MultiBinary) else getattr(leaf, "nvec", getattr(leaf, "n", 0))
    return np.full(shape_of(leaf), start), np.full(shape_of(leaf), counts, np.int64)


def width_of(leaf: Leaf) -> int:
    """Returns a part's number of elements, with discrete values counted as one-hots."""
    if is_choice(leaf):
        return int(np.sum(leaf.n if isinstance(leaf, Discrete) else leaf.nvec, dtype=float))  # type: ignore[union-attr]
    return math.prod(shape_of(leaf))


def _walk(space: Space[Any], whole: str, path: Path) -> Iterator[tuple[Path, Leaf]]:
    where = (
        f"part {'/'.join(map(str, path))!r} of the {whole} space" if path else f"the {whole} space"
    )
    if len(path) > MAX_DEPTH:
        raise InputError(f"{where} is nested more than {MAX_DEPTH} deep")
    if isinstance(space, Dict):
        if not all(isinstance(key, str) for key in space.spaces):
            raise InputError(f"{where} is a Dict with keys that are not strings")
        for key in sorted(space.spaces):
            yield from _walk(space[key], whole, (*path, key))
    elif isinstance(space, Tuple):
        for index, inner in enumerate(space.spaces):
            yield from _walk(inner, whole, (*path, index))
    elif whole != "entity" and isinstance(space, OneOf):
        yield (*path, CHOSEN), Discrete(len(space.spaces))
        for index, inner in enumerate(space.spaces):
            yield from _walk(inner, whole, (*path, Variant(index)))
    elif whole == "observation" and (length := text_length(space)):
        check_elements(length, where)
        yield path, PaddedText(length)
    elif whole == "observation" and isinstance(space, Sequence):
        yield path, PaddedSet(1, _entity_width(space.feature_space), space.feature_space)
    elif whole == "observation" and isinstance(space, Graph):
        entities = [x for x in (space.node_space, space.edge_space) if x is not None]
        yield path, PaddedGraph(1, max(map(_entity_width, entities)), space)
    elif not isinstance(space, Leaf):
        others = {"observation": "Text, Sequence, Graph, OneOf, ", "action": "OneOf, "}
        advice = "; leave it out with env.ignore_parts" * bool(path and whole == "observation")
        raise InputError(
            f"{where} is a {type(space).__name__}, and Pronk takes Box, Discrete, MultiDiscrete, "
            f"MultiBinary, {others.get(whole, '')}Dict and Tuple{advice}"
        )
    elif 0 in shape_of(space) or np.dtype(space.dtype).itemsize > 8:
        raise InputError(f"{where} is {space}, which has no elements or a type that torch lacks")
    else:
        yield path, space


def _entity_width(space: Space[Any]) -> int:
    return sum(width_of(leaf) for _, leaf in leaves(space, "entity").values())


def has_bounded_actions(spaces: Spaces) -> bool:
    """Whether every part of the action is a Box with finite bounds."""
    return all(isinstance(x, Box) and x.is_bounded() for x in spaces.actions.values())
