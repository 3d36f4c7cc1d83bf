"""The core: the recurrent module or transformer between a network's encoder and its heads."""

from typing import Protocol

import torch
from torch import Tensor, nn

from pronk.config.importing import build
from pronk.config.model import ModelConfig
from pronk.data.chunk import StateShapes
from pronk.data.tensors import Tensors, cleared
from pronk.errors import InputError
from pronk.models.gtrxl import GTrXL
from pronk.models.layers import trying_out
from pronk.models.recurrent import GRU, LSTM
from pronk.models.sizes import GATES, check_parameters


class Core(Protocol):
    """The protocol of a core, which must also be a `torch.nn.Module`.

    A user's core is constructed as `Core(inputs, **settings)`, where `inputs` is the input width.
    """

    width: int
    """The number of output features."""

    @property
    def state_shapes(self) -> StateShapes:
        """The shapes of one environment's state. It is float32, and zero at an episode's start."""

    def __call__(self, inputs: Tensor, starts: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        """Maps `inputs` [T, B, inputs] and `state` [B, ...] to outputs [T, B, width] and new state.

        Where `starts` [T, B] is true, the step begins an episode and must not depend on earlier
        steps. Actors call this one step at a time and the learner with a whole unroll, and both
        must get the same outputs.
        """


def build_core(config: ModelConfig, inputs: int) -> Core | None:
    """Builds the core that `model.core` names, or returns None for "none"."""
    if config.core.name in (*GATES, "gtrxl"):
        # The width of a user's encoder is known only now.
        matrices = GATES.get(config.core.name, 1)
        advice = f"lower model.core_size, or the encoder's {inputs:,} features"
        check_parameters(matrices * inputs * config.core_size, advice)
    match config.core.name:
        case "none":
            return None
        case "lstm":
            return LSTM(inputs, config.core_size)
        case "gru":
            return GRU(inputs, config.core_size)
        case "gtrxl":
            return GTrXL(inputs, config.core_size, config.gtrxl)
    core: Core = build("model.core", config.core, {}, inputs)
    if not (
        isinstance(core, nn.Module) and hasattr(core, "width") and hasattr(core, "state_shapes")
    ):
        raise InputError(
            f"model.core: {config.core.name} should be a torch.nn.Module with `width` and "
            "`state_shapes`"
        )
    with trying_out(core):
        _check_contract(core, config.core.name, inputs)
    return core


def _check_contract(core: Core, name: str, width: int) -> None:
    """Checks that a user's core gives the same outputs step by step as on a whole sequence.

    Otherwise the learner would silently train on probabilities that differ from the actors'.
    """
    inputs = torch.randn(4, 2, width, generator=torch.Generator().manual_seed(0))
    starts = torch.tensor([[False, False], [False, False], [True, False], [False, False]])
    shapes = {key: (2, *shape) for key, shape in core.state_shapes.items()}
    state = {key: torch.zeros(shape) for key, shape in shapes.items()}
    whole, _ = core(inputs, starts, dict(state))
    for t, start in enumerate(starts):
        output, state = core(inputs[t : t + 1], starts[:1], cleared(state, start))
        if output.shape != (1, 2, core.width) or {k: x.shape for k, x in state.items()} != shapes:
            raise InputError(f"model.core: {name} should keep to its `width` and `state_shapes`")
        if not torch.allclose(output[0], whole[t], atol=1e-4):
            why = "it should honour `starts`" if t >= 2 else "its state should hold all it needs"
            raise InputError(
                f"model.core: {name} differs between single steps and a whole chunk; {why}"
            )
