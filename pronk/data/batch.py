"""A batch: chunks as tensors on the learner's device, in the form that a loss reads."""

import sys
from typing import NamedTuple, Self

import torch
from torch import Tensor

from pronk.data import ranks
from pronk.data.chunk import TASK, Chunk
from pronk.data.spaces import Spaces
from pronk.data.tensors import Tensors, as_signed
from pronk.data.trees import map_columns

_PIXELS_PER_BLOCK = 2**13


class Share(NamedTuple):
    """One rank's slice of a batch that is sharded over several learner ranks.

    A rank that received no columns gets one placeholder column, in which no step is valid.
    """

    places: Tensor
    """int64 [B], on the CPU: the index of each of this rank's columns in the whole batch."""
    envs: int
    """The number of columns in the whole batch, over all ranks."""
    has_local_means: bool = False
    """Whether `Batch.mean` covers only this rank, which needs no collective.

    The optimizer then weights each rank's loss by its valid steps. That gives the same update for
    a loss that is a sum of means, as those of the built-in algorithms are.
    """


class Batch(NamedTuple):
    """The data that a loss trains on: T consecutive steps from each of B environments.

    Tensors are time-major, and one environment's T steps are called a column, or an unroll. Step t
    takes `actions[t]` at `observations[t]`, earns `rewards[t]`, and leads to `observations[t + 1]`.
    A column may span several episodes.

    After a truncation the next observation is the episode's final one, so that it can be
    bootstrapped from. A dummy step then leads to the next episode's first observation, and a
    termination may be followed by one too. Average with `mean`, which ignores dummy steps and
    covers all ranks.
    """

    observations: Tensors
    """[T + 1, B, ...] for each part of the observation, exactly as the actor's network saw it."""
    actions: Tensors
    """[T, B, ...] for each part of the action, as sampled, before the action connectors.

    A Box's actions are float32. The others are int64 and count from 0.
    """
    log_probs: Tensor
    """float32 [T, B]: each action's log-probability under the behaviour (the actor's) policy."""
    rewards: Tensor
    """float32 [T, B]: each step's reward. A loss gets it after the batch connectors."""
    terminated: Tensor
    """bool [T, B]: the return ends here, with no bootstrapping. A lost Atari life can set it."""
    truncated: Tensor
    """bool [T, B]: the episode was cut short at this step. `terminated` wins if both are set."""
    reset: Tensor
    """bool [T, B]: observation t + 1 starts an episode, which clears frame stacks and state.

    This is the only field that stays on the CPU, so finding episode starts needs no GPU sync.
    """
    valid: Tensor
    """bool [T, B]: false on dummy steps, which must not be trained on or counted."""
    state: Tensors
    """float32 [1, B, ...] by name: the recurrent state at observation 0. Empty without a core."""
    return_so_far: Tensor
    """float32 [1, B]: the episode's raw rewards before step 0, each discounted by its age.

    The `scale_rewards` connector uses it to continue the running return across batches.
    """
    extras: Tensors
    """[T, B, ...] by name: values that the actors recorded, or that the algorithm added.

    They are split into minibatches with the other fields. PPO keeps its advantages here.
    """
    share: Share | None = None
    """This rank's position in the whole batch, or None if the learner has only one rank."""

    @classmethod
    def from_chunk(cls, chunk: Chunk, spaces: Spaces, device: torch.device) -> Self:
        """Moves a chunk to `device` as tensors, and rebuilds its frame stacks."""
        columns = map_columns(lambda x: torch.from_numpy(x).to(device, non_blocking=True), chunk)
        batch = cls(*columns)._replace(reset=torch.tensor(chunk.reset))
        for name in spaces.stacked:
            batch.observations[name] = restack(batch.observations[name], batch.reset)
        return batch

    @property
    def envs(self) -> int:
        """The number of columns in the whole batch, over all ranks."""
        return self.share.envs if self.share else self.valid.shape[1]

    @property
    def places(self) -> Tensor:
        """The index of each of this rank's columns in the whole batch."""
        return self.share.places if self.share else torch.arange(self.envs)

    @property
    def tasks(self) -> Tensor:
        """int64 [B]: the index of each column's task, which is 0 unless the run has `env.tasks`."""
        return (self.extras[TASK] if TASK in self.extras else self.valid * 0)[0].long()

    @property
    def loss_weight(self) -> Tensor | None:
        """The weight of this rank's loss among the ranks, or None if all count equally."""
        return self.valid.sum() if self.share and self.share.has_local_means else None

    def with_local_means(self, is_local: bool = True) -> "Batch":
        """Returns this batch with `Share.has_local_means` set."""
        share = self.share and self.share._replace(has_local_means=is_local)
        return self._replace(share=share)

    def steps(self) -> int:
        """Counts the valid steps in the whole batch, over all ranks."""
        return int(ranks.total(self.valid.sum()))

    def select(self, envs: Tensor) -> "Batch":
        """Returns a copy with only the columns `envs`, a CPU tensor of whole-batch indexes."""
        if self.share is None:
            return self._columns(envs)
        places, own = torch.where(envs[:, None] == self.share.places)
        if len(own):
            chosen = self._columns(own)
        else:
            chosen = self._columns(slice(1))._replace(valid=torch.zeros_like(self.valid[:, :1]))
        return chosen._replace(share=Share(places, len(envs)))

    def columns(self, first: int, count: int) -> "Batch":
        """Returns a view of up to `count` of this rank's own unrolls, as a batch by itself."""
        return Batch(*map_columns(lambda column: column[:, first : first + count], self[:-1]))

    def pieces(self, envs: int) -> list["Batch"]:
        """Splits this rank's columns into views of `envs` columns each.

        The pieces know nothing about other ranks, so don't take means over them.
        """
        return [self._columns(slice(i, i + envs)) for i in range(0, self.valid.shape[1], envs)]

    def joined(self, values: Tensor) -> Tensor:
        """Gathers every rank's `values` [T, B] into one tensor, in the whole batch's order."""
        if self.share is None:
            return values
        whole = self.valid.new_zeros(len(values), self.envs, dtype=values.dtype)
        places = self.places.to(whole.device, non_blocking=True)
        whole[:, places] = values[:, : len(places)].to(whole.device)
        return ranks.total(whole)

    def mean(self, values: Tensor) -> Tensor:
        """Returns the mean of `values` [T, B] over the valid steps of the whole batch."""
        return self.means(values)[0]

    def means(self, *values: Tensor) -> list[Tensor]:
        """Returns the `mean` of each argument, using one all-reduce for all of them."""
        sums = torch.stack([*values, self.valid]).where(self.valid, 0.0).sum((1, 2))
        if self.share and not self.share.has_local_means:
            sums = ranks.total(sums)
        return [*(sums / sums[-1].detach().clamp(min=1)).unbind()[:-1]]

    def variance(self, values: Tensor) -> Tensor:
        """Returns the variance of `values` [T, B] over the valid steps of the whole batch."""
        return self.moments(values)[1]

    def moments(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the `mean` and the `variance` of `values`, using one all-reduce for both."""
        precise = values.double()
        mean, square = self.means(precise, precise.square())
        return mean.to(values.dtype), (square - mean.square()).clamp(min=0).to(values.dtype)

    def explained_variance(self, values: Tensor, targets: Tensor) -> Tensor:
        """Returns 1 - Var(targets - values) / Var(targets), clamped to at least -1."""
        both = targets - values, targets
        centred = (x - mean for x, mean in zip(both, self.means(*both), strict=True))
        unexplained, whole = self.means(*(x.square() for x in centred))
        return (1 - unexplained / (whole + 1e-12)).clamp(min=-1)

    def _columns(self, which: Tensor | slice) -> "Batch":
        on_device = (
            which.to(self.valid.device, non_blocking=True) if torch.is_tensor(which) else which
        )

        def chosen(column: Tensor) -> Tensor:
            if column.is_cpu:
                return column[:, which]
            return as_signed(column)[:, on_device].view(column.dtype)

        return Batch(*map_columns(chosen, self[:-1]))


def restack(frames: Tensor, reset: Tensor) -> Tensor:
    """Rebuilds stacks [T + 1, B, K, ...] from single frames [T + K, B, ...] and resets [T, B].

    The K frames are innermost in memory, which is the channels-last layout that convolutions use.
    """
    rows = len(reset) + 1
    depth = len(frames) - rows + 1
    if depth == 4 and frames.dtype == torch.uint8 and frames.is_cpu and sys.byteorder == "little":
        stacks = _stack_four_uint8_frames(frames).movedim(-1, 2)
    else:
        stacks = torch.stack([frames[k : k + rows] for k in range(depth)], dim=-1).movedim(-1, 2)

    # Frame k of a stack is (depth - 1 - k) steps old: blank if there has been a reset since.
    resets_so_far = torch.cat([reset.new_zeros(depth, reset.shape[1]), reset]).cumsum(0)
    windows = resets_so_far.unfold(0, depth, 1)
    as_signed(stacks)[torch.where(windows != windows[..., -1:])] = 0
    return stacks


def _stack_four_uint8_frames(frames: Tensor) -> Tensor:
    """Packs each pixel's four frames into an int32, which is several times faster on a CPU."""
    pixels = frames.flatten(1)
    words = torch.empty(len(frames) - 3, pixels.shape[1], dtype=torch.int32)
    for block, packed in zip(
        *(x.split(_PIXELS_PER_BLOCK, 1) for x in (pixels, words)), strict=True
    ):
        wide = block.int()
        pairs = torch.add(wide[:-1], wide[1:], alpha=2**8)
        torch.add(pairs[:-2], pairs[2:], alpha=2**16, out=packed)
    return words.view(torch.uint8).view(len(words), *frames.shape[1:], 4)
