"""Compares the spaces that a policy was trained on with those that an environment has now."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space

from pronk.data.padded import PaddedGraph, PaddedSet, PaddedText
from pronk.data.spaces import MASK, Array, EnvSpaces, Leaf, leaves, shape_of, value_range

_PADDED_KINDS: dict[type, str] = {PaddedText: "Text", PaddedSet: "Sequence", PaddedGraph: "Graph"}


def spaces_difference(saved: EnvSpaces, found: EnvSpaces) -> str | None:
    """Describes the first difference, or returns None if there is none.

    An environment reveals a mask in `info` only at its first reset, so take `found` after that.
    """
    return next(_differences(saved, found), None)


def _differences(saved: EnvSpaces, found: EnvSpaces) -> Iterator[str]:
    if [*saved.agents.items()] != [*found.agents.items()]:
        yield f"it has {_seating(found)} instead of {_seating(saved)}"
    elif saved.policies:
        for name, own in saved.policies.items():
            yield from (f"for {name}, {how}" for how in _differences(own, found.policies[name]))
    else:
        yield from _policy_differences(saved, found)


def _seating(spaces: EnvSpaces) -> str:
    seats = [f"{agent} ({policy})" for agent, policy in spaces.agents.items()]
    return f"the agents (and policies) {', '.join(seats)}" if seats else "a single agent"


def _policy_differences(saved: EnvSpaces, found: EnvSpaces) -> Iterator[str]:
    yield from _space_differences("observation", saved.observation, found.observation)
    yield from _space_differences("action", saved.action, found.action)
    if saved.info_mask != found.info_mask:
        old, new = (
            f"an {MASK} of {size} elements" if size else f"no {MASK}"
            for size in (saved.info_mask, found.info_mask)
        )
        yield f"`info` has {new} instead of {old}"
    if saved.stacked != found.stacked:
        yield f"the observation is {'now' if found.stacked else 'no longer'} a stack of frames"


def _space_differences(side: str, saved: Space[Any], found: Space[Any]) -> Iterator[str]:
    old, new = leaves(saved, side), leaves(found, side)
    if [path for path, _ in old.values()] != [path for path, _ in new.values()]:
        yield f"the {side} space is {_outline(found, side)} instead of {_outline(saved, side)}"
        return
    for name, (path, leaf) in old.items():
        where = f"part {name!r} of the {side} space" if path else f"the {side} space"
        yield from (f"{where} {how}" for how in _leaf_differences(leaf, new[name][1]))


def _leaf_differences(saved: Leaf, found: Leaf) -> Iterator[str]:
    if _kind(saved) != _kind(found):
        yield f"is a {_kind(found)} instead of a {_kind(saved)}"
    elif isinstance(saved, PaddedSet) and isinstance(found, PaddedSet):
        assert saved.entity is not None
        assert found.entity is not None
        differences = _space_differences("entity", saved.entity, found.entity)
        yield from (f"has other entities: {how}" for how in differences)
    elif isinstance(saved, PaddedGraph) and isinstance(found, PaddedGraph):
        differences = _space_differences("entity", _entities(saved), _entities(found))
        yield from (f"has other nodes or edges: {how}" for how in differences)
    elif shape_of(saved) != shape_of(found):
        yield f"has shape {shape_of(found)} instead of {shape_of(saved)}"
    elif saved.dtype != found.dtype:
        yield f"has dtype {found.dtype} instead of {saved.dtype}"
    else:
        for (phrase, old), new in zip(_limits(saved).items(), _limits(found).values(), strict=True):
            unequal = old != new
            if unequal.any():
                index = np.unravel_index(unequal.argmax(), unequal.shape)
                where = f" at index {[int(i) for i in index]}" if unequal.size > 1 else ""
                yield f"{phrase.format(new[index])} instead of {old[index]!s}{where}"


def _entities(padded: PaddedGraph) -> Dict:
    assert padded.graph is not None
    spaces = {"node": padded.graph.node_space, "edge": padded.graph.edge_space}
    return Dict({name: x for name, x in spaces.items() if x is not None})


def _limits(leaf: Leaf) -> dict[str, Array]:
    """Returns each element's limits, keyed by message phrase, at a checkpoint's precision."""
    if not isinstance(leaf, Box):
        starts, counts = value_range(leaf)
        return {"has {!s} choices": counts, "starts at {!s}": starts}
    dtype = leaf.dtype if np.issubdtype(leaf.dtype, np.floating) else np.float64
    return {
        "has the lower bound {!s}": np.where(leaf.bounded_below, leaf.low.astype(dtype), -np.inf),
        "has the upper bound {!s}": np.where(leaf.bounded_above, leaf.high.astype(dtype), np.inf),
    }


def _outline(space: Space[Any], side: str) -> str:
    names = [name for name, (path, _) in leaves(space, side).items() if path]
    return f"a {_kind(space)} with the parts {names}" if names else f"a {_kind(space)}"


def _kind(space: Space[Any]) -> str:
    """Returns the name of a space's Gymnasium class. Checkpoints don't record users' subclasses."""
    if type(space) in _PADDED_KINDS:
        return _PADDED_KINDS[type(space)]
    return next(x.__name__ for x in type(space).__mro__ if x.__module__.startswith("gymnasium."))
