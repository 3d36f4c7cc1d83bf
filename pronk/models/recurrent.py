"""LSTM and GRU cores.

Each column of a chunk is cut at its episodes' starts, and the pieces run as one packed sequence,
with no padding and no loop over steps in Python. Its shapes depend on `starts`, which must be on
the CPU, where an LSTM has a faster way. A graph needs fixed shapes, so there the steps run in
turn, with the state masked.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from pronk.accel.dense_lstm import run_densely
from pronk.accel.layers import StepwiseLinear
from pronk.accel.recording import is_recording
from pronk.data.tensors import Tensors, cleared
from pronk.models.layers import fill_orthogonal


class LSTM(nn.Module):
    """An LSTM `Core`, whose state is reset at the start of each episode."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.state_shapes = {"hidden": (width,), "cell": (width,)}
        self.rnn = _initialized(nn.LSTM(inputs, width))

    def forward(self, inputs: Tensor, starts: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        if _needs_fixed_shapes(starts):
            return _step_by_step(self.rnn, _lstm_step, inputs, starts, state)
        state = cleared(state, starts[0].to(inputs.device, non_blocking=True))
        hidden, cell = state["hidden"], state["cell"]
        if len(inputs) == 1:  # The sequence kernels take longer to set up than one step takes.
            hidden, cell = torch.lstm_cell(inputs[0], (hidden, cell), *self.rnn.parameters())
            return hidden.unsqueeze(0), {"hidden": hidden, "cell": cell}
        if inputs.is_cpu:
            outputs, cell = run_densely(cast(nn.LSTM, self.rnn), inputs, starts, hidden, cell)
            return outputs, {"hidden": outputs[-1], "cell": cell}
        pieces = _split_at_episodes(starts, inputs.device)
        outputs, (hidden, cell) = self.rnn(
            pieces.pack(inputs), (pieces.first(hidden), pieces.first(cell))
        )
        return pieces.unpack(outputs), {"hidden": pieces.last(hidden), "cell": pieces.last(cell)}


class GRU(nn.Module):
    """A GRU `Core`, whose state is reset at the start of each episode."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.state_shapes = {"hidden": (width,)}
        self.rnn = _initialized(nn.GRU(inputs, width))

    def forward(self, inputs: Tensor, starts: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        if _needs_fixed_shapes(starts):
            return _step_by_step(self.rnn, _gru_step, inputs, starts, state)
        hidden = cleared(state, starts[0].to(inputs.device, non_blocking=True))["hidden"]
        if len(inputs) == 1:
            hidden = torch.gru_cell(inputs[0], hidden, *self.rnn.parameters())
            return hidden.unsqueeze(0), {"hidden": hidden}
        pieces = _split_at_episodes(starts, inputs.device)
        outputs, hidden = self.rnn(pieces.pack(inputs), pieces.first(hidden))
        return pieces.unpack(outputs), {"hidden": pieces.last(hidden)}


def _initialized(rnn: nn.RNNBase) -> nn.RNNBase:
    """Initialises each gate orthogonally, with memory time scales from 2 to over 60 steps.

    The time scales follow Tallec and Ollivier (2018). Without them, information decays within a
    dozen steps, too fast for a delayed reward to teach the network to keep it.
    """
    input_weights, hidden_weights, input_bias, hidden_bias = rnn.parameters()
    for weights in (input_weights, hidden_weights):
        for gate in weights.detach().split(rnn.hidden_size):
            fill_orthogonal(gate)
    nn.init.zeros_(input_bias)
    nn.init.zeros_(hidden_bias)
    gates = input_bias.detach().split(rnn.hidden_size)
    gates[1].copy_(torch.linspace(0, math.log(64), rnn.hidden_size))  # The forget or update gate.
    if isinstance(rnn, nn.LSTM):
        gates[0].copy_(-gates[1] / 2)  # A slow cell admits less, or it would fill up at once.
    return rnn


def _needs_fixed_shapes(starts: Tensor) -> bool:
    return not starts.is_cpu or is_recording()


def _step_by_step(
    rnn: nn.RNNBase,
    step: Callable[[Tensor, Tensor, Tensors], Tensors],
    inputs: Tensor,
    starts: Tensor,
    state: Tensors,
) -> tuple[Tensor, Tensors]:
    """`step` takes the inputs' and the hidden state's terms of the gates, and the state."""
    input_weights, hidden_weights, input_bias, hidden_bias = rnn.parameters()
    from_inputs = functional.linear(inputs, input_weights, input_bias)
    from_hidden = StepwiseLinear(hidden_weights, hidden_bias, *starts.shape)
    outputs = []
    for from_input, start in zip(from_inputs.unbind(), starts.unbind(), strict=True):
        state = cleared(state, start)
        state = step(from_input, from_hidden(state["hidden"]), state)
        outputs.append(state["hidden"])
    return torch.stack(outputs), state


def _lstm_step(from_input: Tensor, from_hidden: Tensor, state: Tensors) -> Tensors:
    admit, forget, candidate, emit = (from_input + from_hidden).chunk(4, 1)
    cell = forget.sigmoid() * state["cell"] + admit.sigmoid() * candidate.tanh()
    return {"hidden": emit.sigmoid() * cell.tanh(), "cell": cell}


def _gru_step(from_input: Tensor, from_hidden: Tensor, state: Tensors) -> Tensors:
    gates = 2 * state["hidden"].shape[1]
    (input_gates, new) = from_input.split(gates, 1)
    (hidden_gates, old) = from_hidden.split(gates, 1)
    reset, update = (input_gates + hidden_gates).sigmoid().chunk(2, 1)
    return {"hidden": (new + reset * old).tanh().lerp(state["hidden"], update)}


class _Pieces(NamedTuple):
    """The stretches of [T, B] that lie within one episode, longest first."""

    rows: Tensor
    """[T, B]: the row of each step in the packed sequence."""
    piece_indexes: Tensor
    """[T, B]: the index of the piece that each step belongs to."""
    batch_sizes: Tensor

    def pack(self, inputs: Tensor) -> PackedSequence:
        steps = inputs.flatten(0, 1)
        packed = torch.empty_like(steps).index_copy(0, self.rows.flatten(), steps)
        return PackedSequence(packed, self.batch_sizes)

    def unpack(self, outputs: PackedSequence) -> Tensor:
        return outputs.data.index_select(0, self.rows.flatten()).view(*self.rows.shape, -1)

    def first(self, state: Tensor) -> Tensor:
        """Returns each piece's initial state: `state` for a column's first piece, else zeros."""
        zeros = state.new_zeros(int(self.batch_sizes[0]), state.shape[1])
        return zeros.index_copy(0, self.piece_indexes[0], state).unsqueeze(0)

    def last(self, states: Tensor) -> Tensor:
        """Returns each column's final state, which is that of its last piece."""
        return states[0, self.piece_indexes[-1]]


def _split_at_episodes(starts: Tensor, device: torch.device) -> _Pieces:
    steps, columns = starts.shape
    is_start = starts.T.clone(memory_format=torch.contiguous_format)
    is_start[:, 0] = True
    piece = is_start.flatten().cumsum(0) - 1
    position = torch.arange(steps * columns) - is_start.flatten().nonzero()[piece, 0]
    piece_indexes = piece.bincount().argsort(descending=True, stable=True).argsort()[piece]
    batch_sizes = position.bincount()
    rows = (batch_sizes.cumsum(0) - batch_sizes)[position] + piece_indexes
    by_step = (
        x.view(columns, steps).T.to(device, non_blocking=True) for x in (rows, piece_indexes)
    )
    return _Pieces(next(by_step), next(by_step), batch_sizes)
