"""A batch: chunks as tensors on the learner's device, in the form that a loss reads."""

import sys
from typing import NamedTuple, Self

import torch
from torch import Tensor

from pronk.data import ranks
from pronk.data.chunk import Chunk
from pronk.data.columns import map_columns
from pronk.data.spaces import Spaces
from pronk.data.tensors import Tensors

_PIXELS_IN_CACHE = 2**13


class Share(NamedTuple):
    """One rank's part of a batch. A rank with none has one blank column, which is not valid."""

    places: Tensor
    """On the CPU: where each of its environments is in the whole batch."""
    envs: int
    """How many the whole batch has."""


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
    """It alone stays on the CPU, where to find episodes' starts in it keeps no GPU waiting."""
    valid: Tensor
    state: Tensors
    return_so_far: Tensor
    extras: Tensors
    """[T, B, ...]: the actors' extras, or any that an algorithm wants shuffled with the rest."""
    share: Share | None = None
    """Which part of the whole batch this is, where the learner has several ranks."""

    @classmethod
    def from_chunk(cls, chunk: Chunk, spaces: Spaces, device: torch.device) -> Self:
        columns = map_columns(lambda x: torch.from_numpy(x).to(device, non_blocking=True), chunk)
        batch = cls(*columns)._replace(reset=torch.tensor(chunk.reset))
        for name in spaces.stacked:
            batch.observations[name] = restack(batch.observations[name], batch.reset)
        return batch

    @property
    def envs(self) -> int:
        """The environments in the whole batch."""
        return self.share.envs if self.share else self.valid.shape[1]

    @property
    def places(self) -> Tensor:
        """Where this rank's environments are in the whole batch."""
        return self.share.places if self.share else torch.arange(self.envs)

    def steps(self) -> int:
        """The valid steps in the whole batch."""
        return int(ranks.total(self.valid.sum()))

    def select(self, envs: Tensor) -> "Batch":
        """A copy with only the environments at the places `envs` (on the CPU) of the batch."""
        if self.share is None:
            return self._columns(envs)
        places, own = torch.where(envs[:, None] == self.share.places)
        if len(own):
            chosen = self._columns(own)
        else:
            chosen = self._columns(slice(1))._replace(valid=torch.zeros_like(self.valid[:, :1]))
        return chosen._replace(share=Share(places, len(envs)))

    def pieces(self, envs: int) -> list["Batch"]:
        """Views of this rank's columns, `envs` at a time, for work that takes no averages."""
        return [self._columns(slice(i, i + envs)) for i in range(0, self.valid.shape[1], envs)]

    def joined(self, values: Tensor) -> Tensor:
        """The numbers `values` [T, B] of all ranks, side by side as in the whole batch."""
        if self.share is None:
            return values
        whole = self.valid.new_zeros(len(values), self.envs, dtype=values.dtype)
        places = self.places.to(whole.device, non_blocking=True)
        whole[:, places] = values[:, : len(places)].to(whole.device)
        return ranks.total(whole)

    def mean(self, values: Tensor) -> Tensor:
        """The mean of `values` [T, B] over the valid steps of the whole batch."""
        return self.means(values)[0]

    def means(self, *values: Tensor) -> list[Tensor]:
        """The mean of each. Several ranks need only one exchange for them all."""
        sums = torch.stack([*values, self.valid]).where(self.valid, 0.0).sum((1, 2))
        if self.share:
            sums = ranks.total(sums)
        return [*(sums / sums[-1].detach().clamp(min=1)).unbind()[:-1]]

    def variance(self, values: Tensor) -> Tensor:
        """The variance of `values` [T, B] over the valid steps."""
        return self.mean((values - self.mean(values)).square())

    def explained_variance(self, values: Tensor, targets: Tensor) -> Tensor:
        """1 if `values` are the `targets`, 0 if they are no better than their mean; at least -1."""
        both = targets - values, targets
        centred = (x - mean for x, mean in zip(both, self.means(*both), strict=True))
        unexplained, whole = self.means(*(x.square() for x in centred))
        return (1 - unexplained / (whole + 1e-12)).clamp(min=-1)

    def _columns(self, which: Tensor | slice) -> "Batch":
        there = which.to(self.valid.device, non_blocking=True) if torch.is_tensor(which) else which
        return Batch(*map_columns(lambda x: x[:, which if x.is_cpu else there], self[:-1]))


def restack(frames: Tensor, reset: Tensor) -> Tensor:
    """Turns frames [T + K, B, ...] and resets [T, B] into stacks [T + 1, B, K, ...].

    In memory the K frames are innermost, which is how convolutions want their channels.
    """
    rows = len(reset) + 1
    depth = len(frames) - rows + 1
    if depth == 4 and frames.dtype == torch.uint8 and frames.is_cpu and sys.byteorder == "little":
        stacks = _fours_of_bytes(frames).movedim(-1, 2)
    else:
        stacks = torch.stack([frames[k : k + rows] for k in range(depth)], dim=-1).movedim(-1, 2)

    # Frame k of a stack is (depth - 1 - k) steps old: blank if there has been a reset since.
    resets_so_far = torch.cat([reset.new_zeros(depth, reset.shape[1]), reset]).cumsum(0)
    windows = resets_so_far.unfold(0, depth, 1)
    # Zeros are the same in any type of that size, and torch can't index its wider unsigned ones.
    signed = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[stacks.itemsize]
    stacks.view(signed)[torch.where(windows != windows[..., -1:])] = 0
    return stacks


def _fours_of_bytes(frames: Tensor) -> Tensor:
    """Builds each pixel's stack as one int32, which a CPU does several times faster than bytes."""
    pixels = frames.flatten(1)
    words = torch.empty(len(frames) - 3, pixels.shape[1], dtype=torch.int32)
    for given, made in zip(*(x.split(_PIXELS_IN_CACHE, 1) for x in (pixels, words)), strict=True):
        wide = given.int()
        pairs = torch.add(wide[:-1], wide[1:], alpha=2**8)
        torch.add(pairs[:-2], pairs[2:], alpha=2**16, out=made)
    return words.view(torch.uint8).view(len(words), *frames.shape[1:], 4)
