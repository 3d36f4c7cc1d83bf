"""LSTM and GRU cores.

Each column of a chunk is cut at its episodes' starts, and the pieces run as one packed sequence:
no padding, and no loop over steps in Python. A packed sequence keeps its sizes on the CPU, so these
two take `starts` there.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from pronk.data.tensors import Tensors, cleared
from pronk.models.layers import fill_orthogonal


class LSTM(nn.Module):
    """A `Core`."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.state_shapes = {"hidden": (width,), "cell": (width,)}
        self.rnn = _initialized(nn.LSTM(inputs, width))

    def forward(self, inputs: Tensor, starts: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        state = cleared(state, starts[0].to(inputs.device, non_blocking=True))
        hidden, cell = state["hidden"], state["cell"]
        if len(inputs) == 1:  # The sequence kernels take longer to set up than one step takes.
            hidden, cell = torch.lstm_cell(inputs[0], (hidden, cell), *self.rnn.parameters())
            return hidden.unsqueeze(0), {"hidden": hidden, "cell": cell}
        pieces = _cut(starts, inputs.device)
        outputs, (hidden, cell) = self.rnn(
            pieces.pack(inputs), (pieces.first(hidden), pieces.first(cell))
        )
        return pieces.unpack(outputs), {"hidden": pieces.last(hidden), "cell": pieces.last(cell)}


class GRU(nn.Module):
    """A `Core`."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.state_shapes = {"hidden": (width,)}
        self.rnn = _initialized(nn.GRU(inputs, width))

    def forward(self, inputs: Tensor, starts: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        hidden = cleared(state, starts[0].to(inputs.device, non_blocking=True))["hidden"]
        if len(inputs) == 1:
            hidden = torch.gru_cell(inputs[0], hidden, *self.rnn.parameters())
            return hidden.unsqueeze(0), {"hidden": hidden}
        pieces = _cut(starts, inputs.device)
        outputs, hidden = self.rnn(pieces.pack(inputs), pieces.first(hidden))
        return pieces.unpack(outputs), {"hidden": pieces.last(hidden)}


def _initialized(rnn: nn.RNNBase) -> nn.RNNBase:
    """Orthogonal for each gate, with units that at first hold on for 2 steps to over 60.

    That spread is after Tallec and Ollivier (2018). Without it, too little of a step is left a
    dozen steps later for a reward to teach keeping it.
    """
    input_weights, hidden_weights, input_bias, hidden_bias = rnn.parameters()
    for weights in (input_weights, hidden_weights):
        for gate in weights.detach().split(rnn.hidden_size):
            fill_orthogonal(gate)
    nn.init.zeros_(input_bias), nn.init.zeros_(hidden_bias)
    gates = input_bias.detach().split(rnn.hidden_size)
    gates[1].copy_(torch.linspace(0, math.log(64), rnn.hidden_size))  # Forget, or update.
    if isinstance(rnn, nn.LSTM):
        gates[0].copy_(-gates[1] / 2)  # So that the slow cells don't fill up at once.
    return rnn


class _Pieces(NamedTuple):
    """The stretches of [T, B] that lie within one episode, longest first."""

    places: Tensor
    """[T, B]: where each step is in the packed sequence."""
    ranks: Tensor
    """[T, B]: which piece it is in."""
    batch_sizes: Tensor

    def pack(self, inputs: Tensor) -> PackedSequence:
        steps = inputs.flatten(0, 1)
        packed = torch.empty_like(steps).index_copy(0, self.places.flatten(), steps)
        return PackedSequence(packed, self.batch_sizes)

    def unpack(self, outputs: PackedSequence) -> Tensor:
        return outputs.data.index_select(0, self.places.flatten()).view(*self.places.shape, -1)

    def first(self, state: Tensor) -> Tensor:
        """Each piece's state at its start: the column's for its first piece, and else zeros."""
        zeros = state.new_zeros(int(self.batch_sizes[0]), state.shape[1])
        return zeros.index_copy(0, self.ranks[0], state).unsqueeze(0)

    def last(self, states: Tensor) -> Tensor:
        """Each column's state at its end, from each piece's."""
        return states[0, self.ranks[-1]]


def _cut(starts: Tensor, device: torch.device) -> _Pieces:
    steps, columns = starts.shape
    opens = starts.T.clone(memory_format=torch.contiguous_format)
    opens[:, 0] = True
    piece = opens.flatten().cumsum(0) - 1
    position = torch.arange(steps * columns) - opens.flatten().nonzero()[piece, 0]
    ranks = piece.bincount().argsort(descending=True, stable=True).argsort()[piece]
    batch_sizes = position.bincount()
    places = (batch_sizes.cumsum(0) - batch_sizes)[position] + ranks
    by_step = (x.view(columns, steps).T.to(device, non_blocking=True) for x in (places, ranks))
    return _Pieces(next(by_step), next(by_step), batch_sizes)
