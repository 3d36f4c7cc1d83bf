"""Collective operations over the learner's ranks. With one rank, they communicate nothing.

Every rank must make the same calls in the same order.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, distributed

from pronk.errors import LostRankError


def count() -> int:
    """Returns the number of ranks."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def count_here() -> int:
    """Returns the number of ranks on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if count() > 1 else 1


def total(tensor: Tensor) -> Tensor:
    """Returns the sum of `tensor` over all ranks. Gradients flow back to every rank."""
    return tensor if count() == 1 else _Total.apply(tensor)  # type: ignore[no-untyped-call]


def any_of(flag: bool, device: torch.device) -> bool:
    """Returns whether `flag` is true on any rank. With several ranks, this forces a GPU sync."""
    return flag if count() == 1 else bool(total(torch.tensor(int(flag), device=device)))


@torch.no_grad()
def gathered(tensor: Tensor) -> Tensor:
    """Returns every rank's `tensor`, stacked in the order of the ranks."""
    each = tensor.new_zeros(count(), *tensor.shape)
    each[distributed.get_rank() if count() > 1 else 0] = tensor
    return total(each)


@torch.no_grad()
def average(tensors: Sequence[Tensor], weight: Tensor | None = None) -> None:
    """Replaces each tensor in place by its mean over the ranks, using one all-reduce.

    With a `weight`, which is a count, each rank's tensors count in proportion to it.
    """
    if count() > 1:
        flat = torch.cat([*(tensor.flatten() for tensor in tensors), tensors[0].new_ones(1)])
        _exchange(distributed.all_reduce, flat if weight is None else flat.mul_(weight))
        means = flat[:-1].div_(flat[-1].clamp(min=1)).split([x.numel() for x in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))


@torch.no_grad()
def copy_from_leader(tensors: Iterable[Tensor], device: torch.device) -> None:
    """Overwrites each tensor with rank 0's copy, which is broadcast on `device`."""
    for tensor in tensors if count() > 1 else ():
        dense = tensor.to(device).contiguous()
        _exchange(distributed.broadcast, dense, 0)
        tensor.copy_(dense)


class _Total(torch.autograd.Function):
    """A differentiable all-reduce. Every rank's loss uses the sum, so gradients are summed too."""

    @staticmethod
    def forward(_: Any, tensor: Tensor) -> Tensor:
        summed = tensor.clone(memory_format=torch.contiguous_format)
        _exchange(distributed.all_reduce, summed)
        return summed

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> Tensor:
        return total(gradients[0])


def _exchange(collective: Callable[..., object], *arguments: object) -> None:
    try:
        collective(*arguments)
    except RuntimeError as error:
        raise LostRankError(f"a rank has been lost: {error}") from None
