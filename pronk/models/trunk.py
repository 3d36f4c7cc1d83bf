"""An encoder and a core: all of a network that comes before its heads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pronk.config.model import ModelConfig
from pronk.data.chunk import StateShapes
from pronk.data.tensors import Tensors
from pronk.models.changed_patches import consecutive_steps
from pronk.models.core import build_core
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs
from pronk.models.layers import Chain, check_dense, dense, orthogonal
from pronk.models.recurrent import GRU, LSTM
from pronk.models.sizes import NetworkSize


class Trunk(nn.Module):
    """An encoder followed by an optional core. Its state tensors' names start with `prefix`."""

    def __init__(self, config: ModelConfig, inputs: Inputs, prefix: str) -> None:
        super().__init__()
        NetworkSize(config, inputs.layouts).check()
        self.encoder = Encoder(config, inputs)
        self.core = build_core(config, self.encoder.width)
        shapes = self.core.state_shapes if self.core else {}
        self._names = {name: prefix + name for name in shapes}
        self.state_shapes: StateShapes = {prefix + n: tuple(shape) for n, shape in shapes.items()}

    def head(self, layers: Sequence[int], outputs: int, gain: float) -> Chain:
        """Builds a head on this trunk's features. Its last layer is named `output`."""
        widths = [self.core.width if self.core else self.encoder.width, *layers]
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
        starts = torch.cat([torch.zeros_like(reset[:1]), reset])
        if not isinstance(self.core, LSTM | GRU):
            starts = starts.to(features.device, non_blocking=True)
        features, _ = self.core(
            torch.cat([features, last_features]), starts, self._own_state(state)
        )
        return features[:-1], features[-1:]

    def _own_state(self, state: Tensors) -> Tensors:
        return {name: state[prefixed] for name, prefixed in self._names.items()}
