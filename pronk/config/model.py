"""The `model` section."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pronk.config.component import Component, one_of
from pronk.config.section import AnyCase, Count, MayBeOff, Number, Scale, Section, as_list

MAX_LOG_STD = 40
"""Beyond this log standard deviation, the variance overflows float32 or rounds to zero."""
_MAX_LAYERS = 1000

_LayerLimit = Field(max_length=_MAX_LAYERS)
Widths = Annotated[tuple[Count, ...], _LayerLimit]
Stride = Annotated[Count, Field(lt=2**16)]
Activation = Literal["relu", "tanh", "elu", "gelu", "silu"]
EncoderName = Annotated[
    Component, one_of("auto", "mlp", "rows", "grid", "small", "compact", "nature", "resnet")
]


class EncoderConfig(Section):
    """The settings of an encoder, which turns observations into features."""

    encoder: EncoderName = Component(name="auto")
    """`nature`, `small`, `compact`, `resnet`, `mlp`, `rows`, `grid` or `module:name`. `auto` is
    `nature` for images from 64 pixels, `small` from 22, and otherwise `mlp`. `compact` has a first
    stride that grows with the image, and is `mlp` below 22 pixels."""
    convolutions: Annotated[tuple[tuple[Count, Count, Stride], ...], _LayerLimit] | None = None
    """`[channels,kernel,stride]` of each convolution in `small`, `compact` or `nature`."""
    resnet_channels: Widths = (16, 32, 32)
    """Channels in each stage of `resnet`."""
    layers: Widths | None = None
    """Dense layers after the encoder. null is `[64,64]` for `mlp` and `rows`, `[512]` for
    `nature`, `[256]` for `small` and `resnet`, `[128]` for `compact` and `grid`, and none for your
    own or under `parts`."""


class GTrXLConfig(Section):
    """The settings of GTrXL, the gated transformer core."""

    layers: Annotated[Count, Field(le=_MAX_LAYERS)] = 1
    """Transformer blocks."""
    heads: Count = 4
    """Attention heads, a divisor of `model.core_size`."""
    memory_steps: Count = 32
    """Earlier steps that each block attends to."""


class ModelConfig(EncoderConfig):
    """The network: encoders, an optional recurrent core, a policy head and a value head."""

    parts: dict[str, EncoderConfig] = Field(default_factory=dict)
    """The four keys above, for each named part of the observation."""
    detect_layouts: bool = True
    """Read small grids of integers as tile codes, and 4-D Boxes as stacked frames."""
    ordered_sequences: bool = True
    """Tell the encoder of a `Sequence` the place of each entity."""
    activation: Annotated[Activation, AnyCase] | None = None
    """`relu`, `tanh`, `elu`, `gelu` or `silu`; null is `relu` with convolutions, else `tanh`."""
    layer_norm: bool = False
    """Normalise each of `layers` before its activation."""
    core: Annotated[Component, one_of("none", "lstm", "gru", "gtrxl")] = Component(name="none")
    """The recurrent core: `none`, `lstm`, `gru`, `gtrxl` or `module:name`."""
    core_size: Count = 64
    """The core's width."""
    gtrxl: GTrXLConfig = GTrXLConfig()
    shared: bool = True
    """The value shares the policy's encoder and core."""
    central_critic: bool = True
    """With several agents, the value also reads the environment's `state()`, if that has at most
    4,096 numbers."""
    critic_parts: Annotated[tuple[str, ...] | None, BeforeValidator(as_list)] = None
    """Parts of the observation that only the critic sees. null is a part named `critic`, if there
    is one."""
    policy_layers: Widths = ()
    """The policy head's hidden layers."""
    value_layers: Widths = ()
    """The value head's hidden layers."""
    initial_log_std: Annotated[Number, Field(ge=-MAX_LOG_STD, le=MAX_LOG_STD)] = 0.0
    """Initial log standard deviation of Box actions, with bounds scaled to ±1."""
    normalize_observations: bool = False
    """Standardise each input, pixels and one-hots included, by its running mean and deviation."""
    observation_clip: Scale = 5.0
    """Standardised observations are clipped to this many deviations."""
    frame_limit: Annotated[Scale | None, MayBeOff] = None
    """With `normalize_observations`, scale each channel of a `uint8` image down to at most this
    root mean square. It tames flashes, and the blank frames with which a stack starts."""
    normalize_values: bool = False
    """Normalise value targets by their running mean and deviation (PopArt)."""

    @model_validator(mode="after")
    def _check_components(self) -> Self:
        for component in (self.core, self.encoder, *(part.encoder for part in self.parts.values())):
            if component.settings and ":" not in component.name:
                raise ValueError(
                    f"{component.name} takes its settings from the other keys of `model`"
                )
        if self.core.name == "gtrxl" and self.core_size % self.gtrxl.heads:
            raise ValueError("model.core_size should be a multiple of model.gtrxl.heads")
        return self
