"""Reads the parts of an observation whose form varies: text, sequences, graphs and `OneOf`s."""

import reprlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Graph, Space

from pronk.data.padded import EDGES_PER_NODE, PaddedGraph, PaddedSet, PaddedText, padded_text
from pronk.data.spaces import (
    CHOSEN,
    Array,
    Leaf,
    Path,
    Variant,
    is_choice,
    leaves,
    shape_of,
    value_range,
    width_of,
)
from pronk.data.values import as_array, as_dtype, part_at
from pronk.errors import InputError

Reader = Callable[[Any], Array]
"""Turns one environment's value into an array of the part's shape."""

_FLOAT32 = np.dtype(np.float32)


def varying_reader(name: str, leaf: Leaf, space: Any, path: Path) -> tuple[Path, Reader | None]:
    """Returns where a part is found in a value of `space`, and its reader if it needs one."""
    for depth, key in enumerate(path):
        if not isinstance(key, Variant):
            space = space[key]
        elif key == CHOSEN:
            return path[:depth], lambda value: as_array(name, _chosen(name, value)[0])
        else:
            inner = varying_reader(name, leaf, space[int(key)], path[depth + 1 :])
            return path[:depth], partial(_read_variant, name, leaf, int(key), *inner)
    if isinstance(leaf, PaddedText):
        return path, partial(padded_text, name, length=leaf.shape[0])
    if isinstance(leaf, PaddedSet):
        return path, EntityReader(name, space.feature_space, leaf.length, is_stacked=space.stack)
    if isinstance(leaf, PaddedGraph):
        return path, GraphReader(name, space, leaf)
    return path, None


def _chosen(name: str, value: Any) -> tuple[int, Any]:
    match value:
        case (int() | np.integer() as index, inner):
            return int(index), inner
    raise InputError(f"{name} is in a OneOf, whose value is (index, value): {reprlib.repr(value)}")


def _read_variant(
    name: str, leaf: Leaf, number: int, path: Path, read: Reader | None, value: Any
) -> Array:
    """A variant that wasn't chosen is blank."""
    index, inner = _chosen(name, value)
    if index != number:
        lowest = 0 if isinstance(leaf, Box) else value_range(leaf)[0]
        return np.full(shape_of(leaf), lowest, leaf.dtype)
    found = part_at(inner, path)
    array = read(found) if read else as_array(name, found)
    if array.shape != shape_of(leaf):
        raise InputError(f"{name} is declared with shape {shape_of(leaf)}, and has {array.shape}")
    return array


class EntityReader:
    """Reads a `Sequence`'s entities, or a `Graph`'s nodes or edges, into `length` rows."""

    def __init__(self, name: str, entity: Space[Any], length: int, *, is_stacked: bool) -> None:
        self._name = name
        self._length = length
        self._is_stacked = is_stacked
        self._leaves = list(leaves(entity, "entity").values())
        self._width = 1 + sum(width_of(leaf) for _, leaf in self._leaves)

    def __call__(self, entities: Any) -> Array:
        """Returns the padded rows of one observation's entities."""
        features = [self._features(self._values(entities, path), x) for path, x in self._leaves]
        count = len(features[0])
        if count > self._length:
            raise InputError(
                f"{self._name} has {count:,} entities, and env.max_entities is {self._length:,}; "
                "raise it, which you may do when you resume"
            )
        if any(len(x) != count for x in features):
            raise InputError(f"the parts of {self._name} have different numbers of entities")
        rows = np.zeros((self._length, self._width), np.float32)
        rows[:count, 0] = 1
        rows[:count, 1:] = np.concatenate(features, axis=1)
        return rows

    def _values(self, entities: Any, path: tuple[str | int, ...]) -> Array:
        """Returns one part of every entity, as an array [entities, ...]."""
        if not hasattr(entities, "__len__"):
            raise InputError(f"{self._name} should be a sequence, not {reprlib.repr(entities)}")
        if not len(entities):
            return np.zeros(0)
        if self._is_stacked:
            return as_array(self._name, part_at(entities, path))
        return as_array(self._name, [part_at(entity, path) for entity in entities])

    def _features(self, values: Array, leaf: Leaf) -> Array:
        if values.shape[:1] == (0,):
            return np.zeros((0, width_of(leaf)), np.float32)
        if not values.ndim or values.shape[1:] != shape_of(leaf):
            raise InputError(
                f"each entity of {self._name} is declared with shape {shape_of(leaf)}, and has "
                f"{values.shape[1:]}"
            )
        values = values.reshape(len(values), -1)
        if not is_choice(leaf):
            return as_dtype(self._name, values, _FLOAT32)
        starts, counts = (x.ravel() for x in value_range(leaf))
        choices = as_dtype(self._name, values, np.dtype(np.int64)) - starts
        outside = (choices < 0) | (choices >= counts)
        if outside.any():
            raise InputError(f"{self._name} holds {values[outside][0]}, which is not in {leaf}")
        one_hots = np.zeros((len(values), counts.sum()), np.float32)
        np.put_along_axis(one_hots, choices + counts.cumsum() - counts, 1, axis=1)
        return one_hots


class GraphReader:
    """Reads a `GraphInstance` into the form of `PaddedGraph`."""

    def __init__(self, name: str, space: Graph, padded: PaddedGraph) -> None:
        self._name = name
        self._shape = padded.shape
        self._length = padded.length
        self._nodes = EntityReader(name, space.node_space, padded.length, is_stacked=True)
        self._edges = None
        if space.edge_space is not None:
            most = EDGES_PER_NODE * padded.length
            self._edges = EntityReader(name, space.edge_space, most, is_stacked=True)

    def __call__(self, graph: Any) -> Array:
        if not hasattr(graph, "edge_links"):
            raise InputError(f"{self._name} should be a GraphInstance, not {reprlib.repr(graph)}")
        rows = np.zeros(self._shape, np.float32)
        nodes = self._nodes(graph.nodes)
        rows[: self._length, : nodes.shape[1]] = nodes
        links = self._links(graph.edge_links, nodes=int(nodes[:, 0].sum()))
        edges = rows[self._length : self._length + len(links)]
        edges[:, 0] = 1
        edges[:, -2:] = links
        if self._edges and len(links):
            features = self._edges(graph.edges)
            if features[:, 0].sum() != len(links):
                raise InputError(f"{self._name} has different numbers of edges and of edge_links")
            edges[:, : features.shape[1]] = features[: len(links)]
        return rows

    def _links(self, given: Any, nodes: int) -> Array:
        """Returns the source and the target of each edge."""
        links = as_array(self._name, [] if given is None else given)
        if not links.size:
            return np.zeros((0, 2), np.int64)
        if links.shape[1:] != (2,):
            raise InputError(f"{self._name} has edge_links of shape {links.shape}, not (edges, 2)")
        if len(links) > EDGES_PER_NODE * self._length:
            raise InputError(
                f"{self._name} has {len(links):,} edges, and the limit is {EDGES_PER_NODE} times "
                f"env.max_entities, which is {self._length:,}; raise it, which you may do when "
                "you resume"
            )
        links = as_dtype(self._name, links, np.dtype(np.int64))
        is_outside = (links < 0) | (links >= nodes)
        if is_outside.any():
            raise InputError(
                f"{self._name} has an edge at node {links[is_outside][0]}, and {nodes:,} nodes"
            )
        return links
