"""The `model` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pronk.config.component import Component, one_of
from pronk.config.section import AnyCase, Count, Number, Scale, Section

MOST_LOG_STD = 40
"""Beyond this a variance overflows float32, or rounds to zero."""
_MOST_LAYERS = 1000

_Shallow = Field(max_length=_MOST_LAYERS)
Widths = Annotated[tuple[Count, ...], _Shallow]
Stride = Annotated[Count, Field(lt=2**16)]
Activation = Literal["relu", "tanh", "elu", "gelu", "silu"]
EncoderName = Annotated[Component, one_of("auto", "mlp", "small", "nature", "resnet")]


class EncoderConfig(Section):
    """How observations become features."""

    encoder: EncoderName = Component(name="auto")
    """`nature`, `small`, `resnet`, `mlp` or `module:name`; `auto` is `nature` for images of 64
    pixels or more, `small` from 22, and otherwise `mlp`."""
    convolutions: Annotated[tuple[tuple[Count, Count, Stride], ...], _Shallow] | None = None
    """[channels, kernel, stride] of each convolution, in place of those of `small` or `nature`."""
    resnet_channels: Widths = (16, 32, 32)
    """Channels in each stage of `resnet`."""
    layers: Widths | None = None
    """Dense layers after it; null is [64, 64] for `mlp`, [512] for `nature`, [256] for the other
    two, and none for your own or under `parts`."""


class GTrXLConfig(Section):
    """The gated transformer."""

    layers: Annotated[Count, Field(le=_MOST_LAYERS)] = 1
    """Blocks of attention and feed-forward layers."""
    heads: Count = 4
    """Attention heads, which share `model.core_size` equally."""
    memory_steps: Count = 32
    """How many earlier steps each block can attend to."""


class ModelConfig(EncoderConfig):
    """The network: encoders, a core that may remember, a policy head and a value head."""

    parts: dict[str, EncoderConfig] = Field(default_factory=dict)
    """For a part of the observation, by name: its own values of the four keys above."""
    activation: Annotated[Activation, AnyCase] | None = None
    """`relu`, `tanh`, `elu`, `gelu` or `silu`; null is `relu` with convolutions, else `tanh`."""
    core: Annotated[Component, one_of("none", "lstm", "gru", "gtrxl")] = Component(name="none")
    """The policy's memory between steps: `none`, `lstm`, `gru`, `gtrxl` or `module:name`."""
    core_size: Count = 64
    """Its width."""
    gtrxl: GTrXLConfig = GTrXLConfig()
    shared: bool = True
    """The value has the policy's encoder and core, and not ones of its own."""
    policy_layers: Widths = ()
    """Dense layers that only the policy uses."""
    value_layers: Widths = ()
    """Dense layers that only the value uses."""
    initial_log_std: Annotated[Number, Field(ge=-MOST_LOG_STD, le=MOST_LOG_STD)] = 0.0
    """For Box actions: the log deviation at the start, on a scale where the bounds are -1 and 1."""
    normalize_observations: bool = False
    """Standardise each number, pixel and element of a one-hot by its running mean and deviation."""
    observation_clip: Scale = 5.0
    """The most deviations from its mean that a standardised feature can be."""
    normalize_values: bool = False
    """Learn values in units of their targets' running deviation, whatever the rewards' scale."""

    @model_validator(mode="after")
    def _check_pieces(self) -> Self:
        for piece in (self.core, self.encoder, *(part.encoder for part in self.parts.values())):
            if piece.settings and ":" not in piece.name:
                raise ValueError(f"{piece.name} takes its settings from the other keys of `model`")
        if self.core.name == "gtrxl" and self.core_size % self.gtrxl.heads:
            raise ValueError("model.core_size should be a multiple of model.gtrxl.heads")
        return self
