"""The built-in branches of an encoder, which map images, sets or tables to features [B, F]."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pronk.accel.layers import Chain, Convolution, InPieces, PlainStack
from pronk.config.model import Activation
from pronk.data.padded import EDGES_PER_NODE
from pronk.models.layers import ACTIVATIONS, dense, orthogonal
from pronk.models.sizes import (
    ENTITY_LAYERS,
    GRAPH_ROUNDS,
    MARKED_PLACES,
    NODE_WIDTH,
    PATTERN_SIDE,
    PATTERNS,
    PLACE_FEATURES,
    ROW_WIDTH,
)

_CELL_GAIN = 0.3
"""A grid's cells far outnumber its patterns, and would drown them at full size."""


def plain_stack(
    shape: tuple[int, ...], layers: Sequence[tuple[int, int, int]], activation: Activation
) -> Chain:
    """Builds a CNN for images of `shape`. Each of `layers` is (channels, kernel, stride)."""
    modules: list[nn.Module] = []
    inputs = shape[0]
    for channels, kernel, stride in layers:
        convolution = _convolution(inputs, channels, kernel, stride)
        modules += [convolution, ACTIVATIONS[activation]()]
        inputs = channels
    return PlainStack(*modules, FlattenImage())


def resnet_stack(inputs: int, stages: Sequence[int], activation: Activation) -> Chain:
    """The IMPALA paper's large network (its figure 3), up to its dense layer."""
    modules: list[nn.Module] = []
    for channels in stages:
        modules += [
            _convolution(inputs, channels, 3, padding=1, gain=1.0),
            nn.MaxPool2d(3, stride=2, padding=1),
            _Residual(channels, activation),
            _Residual(channels, activation),
        ]
        inputs = channels
    return InPieces(*modules, ACTIVATIONS[activation](), FlattenImage())


def _convolution(
    inputs: int, channels: int, kernel: int, stride: int = 1, padding: int = 0, gain: float = 2**0.5
) -> nn.Conv2d:
    layer = orthogonal(Convolution(inputs, channels, kernel, stride, padding), gain)
    layer.weight.data = layer.weight.contiguous(memory_format=torch.channels_last)
    return layer


class FlattenImage(nn.Module):
    """Flattens images in channels-last order, which is their memory order, to avoid a copy."""

    def forward(self, images: Tensor) -> Tensor:
        return images.movedim(1, 3).flatten(1)


class Grid(nn.Module):
    """Maps small grids [B, C, H, W] to their cells, and to the best match of each of some patterns.

    A pattern, such as an enemy beside the player, is learned once for all the places.
    """

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.patterns = _convolution(channels, PATTERNS, PATTERN_SIDE, 1, PATTERN_SIDE // 2, 2.0)
        self.best = nn.MaxPool2d((height, width))
        self.cells = FlattenImage()

    def forward(self, grids: Tensor) -> Tensor:
        matches = self.best.forward(self.patterns.forward(grids)).flatten(1).relu()
        return torch.cat([matches, _CELL_GAIN * self.cells.forward(grids)], dim=1)


class _Residual(nn.Module):
    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.ReLU() if activation == "relu" else ACTIVATIONS[activation](),  # Not in place.
            _convolution(channels, channels, 3, padding=1),
            ACTIVATIONS[activation](),
            # A small gain keeps the sum of six blocks near the scale of their input.
            _convolution(channels, channels, 3, padding=1, gain=0.25),
        )

    def forward(self, images: Tensor) -> Tensor:
        change: Tensor = self.branch(images)
        return images + change


class EntitySet(nn.Module):
    """Maps the rows [B, L, 1 + F] of a `PaddedSet` to features that ignore the padding.

    The same layers encode every entity. The result joins their maximum, their mean and the
    logarithm of their number. If it `is_ordered`, an entity's features include its place.
    """

    marked_places: Tensor

    def __init__(self, features: int, *, is_ordered: bool) -> None:
        super().__init__()
        self._is_ordered = is_ordered
        inputs = features + PLACE_FEATURES if is_ordered else features
        self.layers = Chain(*dense([inputs, *ENTITY_LAYERS], "relu"))
        self.register_buffer("marked_places", torch.arange(float(MARKED_PLACES)), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        present = rows[..., :1]
        features = rows[..., 1:]
        if self._is_ordered:
            features = torch.cat([features, *self._places(present)], dim=2)
        each = self.layers.forward(features) * present  # After a ReLU, 0 is the lowest value.
        count = present.sum(1)
        return torch.cat([each.amax(1), each.sum(1) / count.clamp(min=1), count.log1p()], dim=1)

    def _places(self, present: Tensor) -> list[Tensor]:
        """Returns features [B, L, ...] of how many entities come before and after each."""
        count = present.sum(1, keepdim=True)
        so_far = present.cumsum(1)
        distances = (so_far - 1).relu(), count - so_far
        one_hots = [(1 - (x - self.marked_places).abs()).relu() for x in distances]
        return [*one_hots, *(x.log1p() for x in distances), so_far / count.clamp(min=1)]


class MessagePassing(nn.Module):
    """Maps the rows of a `PaddedGraph` to the features that `EntitySet` gives for its nodes.

    In each round, a message goes each way along every edge. It depends on the sending node, the
    edge's features and the direction.
    """

    def __init__(self, rows: int, columns: int, *, is_ordered: bool) -> None:
        super().__init__()
        self._nodes = rows // (1 + EDGES_PER_NODE)
        self.of_nodes = orthogonal(nn.Linear(columns - 3, NODE_WIDTH), gain=1.0)
        self.of_edges = orthogonal(nn.Linear(columns - 3, 2 * NODE_WIDTH), gain=1.0)
        self.senders = nn.ModuleList(
            orthogonal(nn.Linear(NODE_WIDTH, 2 * NODE_WIDTH), gain=1.0) for _ in range(GRAPH_ROUNDS)
        )
        self.updates = nn.ModuleList(
            orthogonal(nn.Linear(3 * NODE_WIDTH, NODE_WIDTH), gain=1.0) for _ in range(GRAPH_ROUNDS)
        )
        self.readout = EntitySet(NODE_WIDTH, is_ordered=is_ordered)

    def forward(self, rows: Tensor) -> Tensor:
        nodes = rows[:, : self._nodes]
        edges = rows[:, self._nodes :]
        # Node i has the ports 2i and 2i + 1, for messages along and against an edge's direction.
        sources, targets = (2 * edges[..., -2:].clamp(0, self._nodes - 1)).split(1, dim=2)
        senders = _by_direction(torch.cat([sources, targets + 1], dim=2)).long()
        receivers = _by_direction(torch.cat([targets, sources + 1], dim=2)).long()
        present = _by_direction(torch.cat([edges[..., :1]] * 2, dim=2))
        degrees = _by_direction(0 * nodes[..., :2]).scatter_add(1, receivers, present)
        # A sum would grow too large at a hub, and a mean would hide how many neighbours there are.
        weights = present * degrees.gather(1, receivers).clamp(min=1).rsqrt()
        senders = senders.expand(-1, -1, NODE_WIDTH)
        receivers = receivers.expand(-1, -1, NODE_WIDTH)

        states = self.of_nodes.forward(nodes[..., 1:-2])
        of_edges = _by_direction(self.of_edges.forward(edges[..., 1:-2]))
        for sender, update in zip(self.senders, self.updates, strict=True):
            sent = _by_direction(sender(states))
            messages = (sent.gather(1, senders) + of_edges).relu() * weights
            received = torch.zeros_like(sent).scatter_add(1, receivers, messages)
            received = received.unflatten(1, (-1, 2)).flatten(2)
            states = states + update(torch.cat([states, received], dim=2)).relu()
        return self.readout.forward(torch.cat([nodes[..., :1], states], dim=2))


def _by_direction(rows: Tensor) -> Tensor:
    """Splits each of the rows [B, L, 2 * F] in two, which gives [B, 2 * L, F]."""
    return torch.unflatten(rows, 2, (2, -1)).flatten(1, 2)


class Rows(nn.Module):
    """Maps tables [B, rows, columns] to the maximum and the mean of their rows' features.

    The same layers encode every row, so what is learned about one holds for all. Each row has a
    bias of its own, which starts at zero, so their order can come to matter.
    """

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.first = orthogonal(nn.Linear(columns, ROW_WIDTH), gain=1.0)
        nn.init.uniform_(self.first.bias, -(columns**-0.5), columns**-0.5)
        self.row_biases = nn.Parameter(torch.zeros(rows, ROW_WIDTH))
        self.layers = Chain(*dense([ROW_WIDTH, ROW_WIDTH], "relu"))

    def forward(self, tables: Tensor) -> Tensor:
        first = self.first.forward(tables) + self.row_biases
        each = self.layers.forward(first.flatten(0, 1).relu()).unflatten(0, (-1, first.shape[1]))
        return torch.cat([each.amax(1), each.mean(1)], dim=1)
