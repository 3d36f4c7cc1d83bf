"""An encoder and a core: all of a network that comes before its heads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pronk.accel.changed_patches import consecutive_steps
from pronk.accel.layers import Chain
from pronk.config.model import ModelConfig
from pronk.data.chunk import StateShapes
from pronk.data.tensors import Tensors, cleared
from pronk.models.core import build_core
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs
from pronk.models.layers import check_dense, dense, orthogonal
from pronk.models.recurrent import GRU, LSTM
from pronk.models.sizes import NetworkSize


class Trunk(nn.Module):
    """An encoder followed by an optional core. Its state tensors' names start with `prefix`."""

    def __init__(self, config: ModelConfig, inputs: Inputs, prefix: str) -> None:
        super().__init__()
        NetworkSize(config, inputs.layouts).check()
        self.encoder = Encoder(config, inputs)
        self.core = build_core(config, self.encoder.width)
        self.width = self.core.width if self.core else self.encoder.width
        shapes = self.core.state_shapes if self.core else {}
        self._names = {name: prefix + name for name in shapes}
        self.state_shapes: StateShapes = {prefix + n: tuple(shape) for n, shape in shapes.items()}

    def head(self, layers: Sequence[int], outputs: int, gain: float) -> Chain:
        """Builds a head on this trunk's features. Its last layer is named `output`."""
        widths = [self.width, *layers]
        check_dense([*widths, outputs])
        head = Chain(*dense(widths, self.encoder.activation))
        head.add_module("output", orthogonal(nn.Linear(widths[-1], outputs), gain))
        return head

    def step(self, inputs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        """Returns one step's features [B, F], and this trunk's next state."""
        features = self.encoder.forward(inputs)
        if not self.core:
            return features, {}
        starts = features.new_zeros(1, features.shape[0], dtype=torch.bool)
        features, after = self.core(features.unsqueeze(0), starts, self._own_state(state))
        return features[0], {self._names[name]: x for name, x in after.items()}

    def unroll(
        self, inputs: Tensors, last: Tensors, reset: Tensor, state: Tensors
    ) -> tuple[Tensor, Tensor]:
        """Returns features [T, B, F] for `inputs` [T * B, ...], and [1, B, F] for `last` [B, ...].

        The last observation is only used for bootstrapping, so it is encoded without gradients.
        """
        with torch.no_grad():
            last_features = self.encoder(last).unsqueeze(0)
        with consecutive_steps(reset.shape[1]):
            features = self.encoder(inputs).unflatten(0, reset.shape)
        if not self.core:
            return features, last_features
        features, _ = self._run_core(torch.cat([features, last_features]), reset, state)
        return features[:-1], features[-1:]

    def state_after(self, inputs: Tensors, reset: Tensor, state: Tensors) -> Tensors:
        """Returns the state that goes with the observation after `inputs` [T * B, ...]."""
        with consecutive_steps(reset.shape[1]):
            features = self.encoder(inputs).unflatten(0, reset.shape)
        _, after = self._run_core(features, reset[:-1], state)
        return {self._names[name]: x for name, x in cleared(after, reset[-1]).items()}

    def _run_core(self, features: Tensor, reset: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        """`reset` has one row fewer than `features`, since `state` goes with their first."""
        assert self.core
        starts = torch.cat([reset.new_zeros(1, reset.shape[1]), reset])
        if not isinstance(self.core, LSTM | GRU):
            starts = starts.to(features.device, non_blocking=True)
        return self.core(features, starts, self._own_state(state))

    def _own_state(self, state: Tensors) -> Tensors:
        return {name: state[prefixed] for name, prefixed in self._names.items()}
