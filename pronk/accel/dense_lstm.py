"""Runs an LSTM over unrolls that hold several episodes, in one call of torch's fused kernel.

That kernel is several times faster on a CPU than the one for packed sequences, but it can't clear
its state. So two more inputs drive the gates to exactly 0 or 1, on steps that are inserted for
them: one step before each episode clears the state, and steps at a column's end hold its cell.
"""

import torch
from torch import Tensor, nn

_SATURATING = 1e4
_GATES = torch.tensor([[-1.0, -1.0], [-1.0, 1.0], [0.0, 0.0], [-1.0, 0.0]]) * _SATURATING
"""For the input, forget, cell and output gates, the weights of the inputs that clear and hold."""


def run_densely(
    lstm: nn.LSTM, inputs: Tensor, starts: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the outputs [T, B, H] and the last cell. The given state is that of step 0."""
    steps, columns, width = inputs.shape
    inserted = starts.cumsum(0) - starts[0].long()
    places = torch.arange(steps).unsqueeze(1) + inserted
    length = int(places[-1].max()) + 1
    rows = (places * columns + torch.arange(columns)).flatten()

    holds = torch.arange(length).unsqueeze(1) > places[-1]
    clears = (~holds).flatten().index_fill(0, rows, False)
    spread = inputs.new_zeros(length * columns, width).index_copy(0, rows, inputs.flatten(0, 1))
    given = torch.cat([spread, clears.unsqueeze(1), holds.reshape(-1, 1)], dim=1)

    input_weights, *others = lstm.parameters()
    gates = _GATES.to(input_weights.dtype).repeat_interleave(lstm.hidden_size, dim=0)
    weights = [torch.cat([input_weights, gates], dim=1), *others]
    state = hidden.unsqueeze(0), cell.unsqueeze(0)
    outputs, _, last_cell = torch.lstm(
        given.view(length, columns, -1), state, weights,
        has_biases=True, num_layers=1, dropout=0.0, train=torch.is_grad_enabled(),
        bidirectional=False, batch_first=False,
    )  # fmt: skip
    return outputs.flatten(0, 1).index_select(0, rows).view(steps, columns, -1), last_cell[0]
