"""The base of the modules that protect running statistics from outliers."""

import torch
from torch import Tensor, nn

from pronk.data.tensors import Tensors
from pronk.graphs.tracer import active_tracer

OUTLIER_RATIO = 100.0
"""An outlier is at least this many times as far out as the usual values are."""

ABSURD_RATIO = 1e4
"""Outliers this far out are reported. Healthy tasks, as with contacts, have milder ones."""
GLITCH_RATIO = 1e5
"""A reward this many times the usual size is taken for a glitch, unless it is common."""


class Guard(nn.Module):
    """The base class of outlier filters. Their state is checkpointed but not sent to the actors."""

    events: Tensor
    """[2]: the numbers of outliers and of scale changes since the learner last read them."""

    def __init__(self, subject: str, **state: Tensor) -> None:
        """`subject` names the guarded values in warnings."""
        super().__init__()
        self.subject = subject
        self._names = list(state)
        for name, tensor in {**state, "events": torch.zeros(2, dtype=torch.int64)}.items():
            self.register_buffer(name, tensor, persistent=False)


def guard_state(module: nn.Module, prefix: str) -> Tensors:
    """The state of all the guards in `module`, by name."""
    return {
        f"{prefix}{path}.{name}": guard.get_buffer(name)
        for path, guard in module.named_modules()
        if isinstance(guard, Guard)
        for name in guard._names
    }


def known_false(flags: Tensor) -> bool:
    """Returns True only if `flags` is on the CPU and all false, so that work can be skipped.

    On a GPU or while compiling it returns False, because reading the flags would force a sync. A
    traced graph skips the work, and leaves the call to torch whenever a flag turns out to be true.
    """
    if tracer := active_tracer():
        tracer.assumptions.append(flags.any())
        return True
    return flags.is_cpu and not torch.compiler.is_compiling() and not flags.any()
