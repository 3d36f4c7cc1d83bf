"""The encoder: a branch for each part of the observation, then dense layers over them all."""

import torch
from torch import Tensor, nn

from pronk.accel.layers import Chain, WideLinear
from pronk.config.importing import build
from pronk.config.model import Activation, EncoderConfig, ModelConfig
from pronk.data.tensors import Tensors
from pronk.errors import InputError, suggest_or_list
from pronk.models.branches import (
    EntitySet,
    FlattenImage,
    Grid,
    MessagePassing,
    Rows,
    plain_stack,
    resnet_stack,
)
from pronk.models.inputs import Inputs
from pronk.models.layers import dense, trying_out
from pronk.models.sizes import (
    CONVOLUTIONS,
    IMAGE_ENCODERS,
    Shapes,
    convolutions_of,
    encoder_kinds,
    shared_layers,
)


class Encoder(nn.Module):
    """Maps inputs [B, ...], one for each part of the observation, to features [B, `width`].

    A user's encoder is constructed as `Encoder(shapes, **settings)` and does the same, for all
    parts (`model.encoder`) or for one (`model.parts`). Dense layers follow it only if the config
    asks for them.
    """

    def __init__(self, config: ModelConfig, inputs: Inputs) -> None:
        super().__init__()
        for name in config.parts.keys() - {*inputs.shapes, *inputs.critic_parts}:
            hint = suggest_or_list(name, inputs.shapes)
            raise InputError(f"model.parts: the observations have no part {name!r}{hint}")
        kinds = encoder_kinds(config, inputs.layouts)
        convolves = bool(set(kinds.values()) & IMAGE_ENCODERS)
        self.activation: Activation = config.activation or ("relu" if convolves else "tanh")

        # Parts not in `model.parts` share one user's encoder, or get a built-in branch each.
        rest = {name: shape for name, shape in inputs.shapes.items() if name not in config.parts}
        groups = [rest] if rest and ":" in config.encoder.name else [{n: rest[n]} for n in rest]
        groups += [{name: inputs.shapes[name]} for name in sorted(inputs.shapes.keys() - rest)]
        self._branches = []
        for shapes in groups:
            name = next(iter(shapes))
            own = config.parts.get(name)
            branch = _Branch(
                own or config,
                kinds[name],
                shapes,
                self.activation,
                is_image=name in inputs.images,
                is_ordered=config.ordered_sequences,
            )
            self._branches.append(branch.with_layers(own.layers if own else None, self.activation))
        self.branches = nn.ModuleList(self._branches)
        self.is_built_in = not any(":" in kind for kind in kinds.values())

        joined = sum(branch.width for branch in self._branches)
        widths = [joined, *shared_layers(config, kinds.values())]
        self.layers = Chain(
            *dense(widths, self.activation, WideLinear, layer_norm=config.layer_norm)
        )
        self.width = widths[-1]

    def forward(self, inputs: Tensors) -> Tensor:
        each = [branch.forward(inputs) for branch in self._branches]
        return self.layers.forward(torch.cat(each, dim=1) if len(each) > 1 else each[0])


class _Branch(nn.Module):
    def __init__(
        self,
        config: EncoderConfig,
        kind: str,
        shapes: Shapes,
        activation: Activation,
        *,
        is_image: bool,
        is_ordered: bool,
    ) -> None:
        super().__init__()
        self._names = list(shapes)
        self._is_custom = ":" in kind
        shape = shapes[self._names[0]]
        if self._is_custom:
            modules = [build("model.encoder", config.encoder, {}, dict(shapes))]
            if not isinstance(modules[0], nn.Module):
                raise InputError(f"model.encoder: {kind} should give a torch.nn.Module")
        elif kind == "set":
            modules = [EntitySet(shape[1] - 1, is_ordered=is_ordered)]
        elif kind == "graph":
            modules = [MessagePassing(*shape, is_ordered=is_ordered)]
        elif kind == "rows":
            modules = [Rows(*shape)]
        elif kind == "grid":
            modules = [Grid(*shape)]
        elif kind == "resnet":
            modules = [resnet_stack(shape[0], config.resnet_channels, activation)]
        elif kind in CONVOLUTIONS:
            modules = [plain_stack(shape, convolutions_of(config, kind, shape), activation)]
        else:
            modules = [FlattenImage() if is_image else nn.Flatten()] if len(shape) > 1 else []
        # `Chain` skips `__call__`, which a user's module may need, for example if it is compiled.
        self.layers = nn.Sequential(*modules) if self._is_custom else Chain(*modules)

        with trying_out(self):
            example = self({name: torch.zeros(2, *size) for name, size in shapes.items()})
        if not isinstance(example, Tensor) or example.ndim != 2 or len(example) != 2:
            raise InputError(f"model.encoder: {kind} should return a tensor [batch, features]")
        self.width = example.shape[1]

    def with_layers(self, widths: tuple[int, ...] | None, activation: Activation) -> "_Branch":
        if widths:
            self.layers.extend(dense([self.width, *widths], activation, WideLinear))
            self.width = widths[-1]
        return self

    def forward(self, inputs: Tensors) -> Tensor:
        if self._is_custom:  # A user's code may call `view`, which fails on channels-last images.
            features: Tensor = self.layers({n: inputs[n].contiguous() for n in self._names})
        else:
            features = self.layers.forward(inputs[self._names[0]])
        return features
