"""The `model` section."""

from typing import Annotated, Literal

from pronk.config.section import AnyCase, Count, Number, Positive, Section

Activation = Literal["relu", "tanh", "elu", "gelu", "silu"]


class ModelConfig(Section):
    """The network: an encoder, shared by a policy head and a value head."""

    encoder: Annotated[Literal["auto", "mlp", "small", "nature", "resnet"], AnyCase] = "auto"
    """`auto` is `nature` for images of 64 pixels or more, `small` from 22, and otherwise `mlp`."""
    convolutions: tuple[tuple[Count, Count, Count], ...] | None = None
    """[channels, kernel, stride] of each convolution, in place of those of `small` or `nature`."""
    resnet_channels: tuple[Count, ...] = (16, 32, 32)
    """Channels in each stage of `resnet`."""
    layers: tuple[Count, ...] | None = None
    """The encoder's dense layers; null is [64, 64] for `mlp`, [512] for `nature`, else [256]."""
    activation: Annotated[Activation, AnyCase] | None = None
    """After each hidden layer; null is `tanh` for `mlp`, else `relu`."""
    core: Annotated[Literal["none"], AnyCase] = "none"
    """The policy's memory between steps."""
    policy_layers: tuple[Count, ...] = ()
    """Dense layers that only the policy uses."""
    value_layers: tuple[Count, ...] = ()
    """Dense layers that only the value uses."""
    initial_log_std: Number = 0.0
    """For Box actions: the log deviation at the start, on a scale where the bounds are -1 and 1."""
    normalize_observations: bool = False
    """Standardise each feature or pixel by its running mean and deviation."""
    observation_clip: Positive = 5.0
    """The most deviations from its mean that a standardised feature can be."""
    normalize_values: bool = False
    """Learn values in units of their targets' running deviation, whatever the rewards' scale."""
