"""A batch: chunks as tensors on the learner's device, in the form that a loss reads."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from pronk.chunk import Chunk
from pronk.columns import map_columns
from pronk.spaces import Spaces
from pronk.tensors import Tensors


class Batch(NamedTuple):
    """T steps of B environments. The columns are a `Chunk`'s, but for the observations."""

    observations: Tensors
    """[T + 1, B, ...] by part, each exactly as the actor's network saw it."""
    actions: Tensors
    log_probs: Tensor
    rewards: Tensor
    terminated: Tensor
    truncated: Tensor
    reset: Tensor
    valid: Tensor
    state: Tensors
    return_so_far: Tensor
    extras: Tensors
    """[T, B, ...]: the actors' extras, or any that an algorithm wants shuffled with the rest."""

    @classmethod
    def from_chunk(cls, chunk: Chunk, spaces: Spaces, device: torch.device) -> Self:
        batch = cls(*map_columns(lambda column: torch.from_numpy(column).to(device), chunk))
        for name in spaces.stacked:
            batch.observations[name] = restack(batch.observations[name], torch.tensor(chunk.reset))
        return batch

    def select(self, envs: Tensor) -> "Batch":
        """A copy with only the environments whose indexes are `envs`."""
        return Batch(*map_columns(lambda column: column[:, envs], self))

    def mean(self, values: Tensor) -> Tensor:
        """The mean of `values` [T, B] over the valid steps."""
        return values.where(self.valid, 0.0).sum() / self.valid.sum().clamp(min=1)

    def variance(self, values: Tensor) -> Tensor:
        """The variance of `values` [T, B] over the valid steps."""
        return self.mean((values - self.mean(values)).square())

    def explained_variance(self, values: Tensor, targets: Tensor) -> Tensor:
        """1 if `values` are the `targets`, 0 if they are no better than their mean; at least -1."""
        unexplained = self.variance(targets - values) / (self.variance(targets) + 1e-12)
        return (1 - unexplained).clamp(min=-1)


def restack(frames: Tensor, reset: Tensor) -> Tensor:
    """Turns frames [T + K, B, ...] and resets [T, B] into stacks [T + 1, B, K, ...].

    In memory the K frames are innermost, which is how convolutions want their channels.
    `reset` stays on the CPU, where finding the few frames to blank keeps no GPU waiting.
    """
    rows = len(reset) + 1
    depth = len(frames) - rows + 1
    stacks = torch.stack([frames[k : k + rows] for k in range(depth)], dim=-1).movedim(-1, 2)

    # Frame k of a stack is (depth - 1 - k) steps old: blank if there has been a reset since.
    resets_so_far = torch.cat([reset.new_zeros(depth, reset.shape[1]), reset]).cumsum(0)
    windows = resets_so_far.unfold(0, depth, 1)
    # Zeros are the same in any type of that size, and torch can't index its wider unsigned ones.
    signed = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[stacks.itemsize]
    stacks.view(signed)[torch.where(windows != windows[..., -1:])] = 0
    return stacks
