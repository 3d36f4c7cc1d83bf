"""The base of the modules that protect running statistics from outliers."""

import torch
from torch import Tensor, nn

from pronk.data.tensors import Tensors

OUTLIER_RATIO = 100.0
"""An outlier is at least this many times as far out as the usual values are."""


class Guard(nn.Module):
    """Only the learner needs a guard's state, so it is saved but is not part of the weights."""

    events: Tensor
    """Since the learner last read it: the number of outliers, and of changes of scale."""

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
    """Lets a CPU skip work that would change nothing. On a GPU, the check would cost a sync."""
    return flags.is_cpu and not torch.compiler.is_compiling() and not flags.any()
