"""The batch pipeline, which runs on the learner before the loss, and its built-in connectors."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from pronk.accel.recording import known_false
from pronk.config.component import Component
from pronk.config.importing import Factory, build
from pronk.config.run import Config
from pronk.config.section import Scale
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.data.trees import map_columns
from pronk.models.moments import (
    ABSURD_RATIO,
    GLITCH_RATIO,
    OUTLIER_RATIO,
    Guard,
    MomentsGuard,
    RunningMoments,
)
from pronk.returns import discounted_sums

_REMEMBERED_BATCHES = 128
_MIN_REPEATS = 4
_MAX_RATIO = 1e6


class RewardSize(Guard):
    """Tracks the usual reward size: the largest one reached in 4 of the last 128 batches.

    So a large reward that recurs, such as a goal's, soon counts as usual. One that is vastly
    larger than the others must be in a quarter of the batches. Batches with no reward are not
    counted, which keeps sparse rewards from being forgotten.
    """

    peaks: Tensor
    """The largest reward of each of those batches, newest first."""
    usual: Tensor
    """The usual size, or 0 until there has been a nonzero reward."""

    def __init__(self) -> None:
        super().__init__("rewards", peaks=torch.zeros(_REMEMBERED_BATCHES), usual=torch.zeros(()))

    def observe(self, batch: Batch) -> None:
        sizes = batch.joined(batch.rewards.abs().where(batch.valid, 0.0)).nan_to_num().view(-1)
        peak = sizes.amax(0, keepdim=True)
        self.peaks.copy_(torch.cat([peak, self.peaks[:-1]]).where(peak > 0, self.peaks))
        ranked = self.peaks.sort(descending=True).values
        common = ranked.gather(0, (ranked > 0).sum(0, keepdim=True) // 4)
        glitches = (ranked > GLITCH_RATIO * common).sum(0, keepdim=True)
        usual = ranked.gather(0, glitches + (_MIN_REPEATS - 1)).squeeze(0)
        if not known_false(usual == 0):
            usual = usual.where(usual > 0, self._first_estimate(sizes))
            # A run's first reward has nothing to be compared with until others follow.
            self.events[0] += self.usual > ABSURD_RATIO * usual
        self.usual.copy_(usual)
        if not known_false(peak > ABSURD_RATIO * usual):
            self.events[0] += (sizes > ABSURD_RATIO * usual).sum()

    def bounded(self, rewards: Tensor) -> Tensor:
        """Cuts an outlier off at a million times the usual size, so that no loss overflows."""
        limit = _MAX_RATIO * self.usual
        return rewards.clamp(-limit, limit)

    def _first_estimate(self, sizes: Tensor) -> Tensor:
        """Returns the lowest 87th percentile of any batch's nonzero reward sizes so far.

        This stands in for the usual size until enough batches have had rewards.
        """
        index = ((sizes > 0).sum(0, keepdim=True) + 6) // 8
        estimate = sizes.sort(descending=True).values.gather(0, index).squeeze(0)
        is_better = (self.usual == 0) | ((estimate > 0) & (estimate < self.usual))
        return estimate.where(is_better, self.usual)


_MIN_DEVIATION = 1e-6
"""A fraction of the usual reward size. Returns that vary less than this count as constant."""
_ORDINARY_SIZES = 5e-3, 1e4
_KEPT_SIZES = 0.1, 100.0


class ClipRewards(nn.Module):
    """Keeps rewards within plus or minus `limit`."""

    def __init__(self, config: Config, spaces: Spaces, limit: Scale = 1.0) -> None:
        super().__init__()
        self._limit = limit

    def forward(self, batch: Batch) -> Batch:
        return batch._replace(rewards=batch.rewards.clamp(-self._limit, self._limit))


class ScaleRewards(nn.Module):
    """Divides rewards by the running standard deviation of the episode's discounted return."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__()
        self._gamma = config.algo.gamma
        self.returns = RunningMoments(())
        self.guard = MomentsGuard("rewards", 1)
        self.size = RewardSize()

    @property
    def reward_unit(self) -> Tensor:
        deviation = self.returns.variance.sqrt().float()
        size = self.size.usual
        return deviation.where(deviation > _MIN_DEVIATION * size, size.where(size > 0, 1.0))

    def observe(self, batch: Batch) -> None:
        self.size.observe(batch)
        rewards = batch.rewards.where(batch.valid, 0.0)
        ends = batch.terminated | batch.truncated
        terms = torch.cat([rewards[:1].double() + self._gamma * batch.return_so_far, rewards[1:]])
        carried = self._gamma * ~ends.roll(1, 0)
        returns = discounted_sums(terms=terms.flip(0), factors=carried.flip(0)).flip(0)
        valid = batch.valid.flatten()
        usual_range = OUTLIER_RATIO * self.size.usual
        self.guard.add(self.returns, returns.flatten(), valid, ends & batch.valid, usual_range)

    def forward(self, batch: Batch) -> Batch:
        return batch._replace(rewards=self.size.bounded(batch.rewards) / self.reward_unit)


class RescaleExtremeRewards(Guard):
    """Rescales tiny or huge rewards. It is added to any pipeline without `scale_rewards`.

    A new network's values are around 0.1, which would drown tiny rewards. So tiny and huge rewards
    are divided by a power of ten, which is kept for as long as it roughly fits.
    """

    reward_unit: Tensor

    def __init__(self) -> None:
        super().__init__("rewards", reward_unit=torch.ones(()))
        self.size = RewardSize()

    def observe(self, batch: Batch) -> None:
        self.size.observe(batch)
        size, unit = self.size.usual, self.reward_unit
        is_extreme = (size > 0) & (size != size.clamp(*_ORDINARY_SIZES))
        if known_false(is_extreme | (unit != 1)):
            return
        fits = (unit != 1) & (size / unit == (size / unit).clamp(*_KEPT_SIZES))
        wanted = (10 ** size.log10().floor()).where(is_extreme, 1.0)
        self.events[1] += ~fits & (wanted != unit) & (self.size.peaks[1] > 0)
        unit.copy_(unit.where(fits, wanted))

    def forward(self, batch: Batch) -> Batch:
        return batch._replace(rewards=self.size.bounded(batch.rewards) / self.reward_unit)


_BUILT_IN: dict[str, Factory] = {"clip_rewards": ClipRewards, "scale_rewards": ScaleRewards}


class BatchPipeline(nn.Module):
    """Applies the batch connectors in order. Each one maps a `Batch` to a `Batch`.

    A connector is constructed as `Connector(config, spaces, **settings)`. If it keeps statistics,
    it updates them in `observe(batch)`, which sees each step once. If it is a module, checkpoints
    store its buffers. If it divides rewards, its `reward_unit` attribute holds the divisor.
    """

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__()
        given = [
            build("connectors.batch", component, _BUILT_IN, config, spaces)
            for component in config.connectors.batch
        ]
        self._connectors = list(_flatten_sequentials(given))
        if not any(isinstance(connector, ScaleRewards) for connector in self._connectors):
            last = RescaleExtremeRewards()
            self._connectors.append(last)
            given.append(last)
        self.saved = nn.ModuleList(x for x in given if isinstance(x, nn.Module))
        kinds = ScaleRewards, RescaleExtremeRewards
        self._scalers = [x for x in self._connectors if isinstance(x, kinds)]

    @torch.no_grad()
    def forward(self, batch: Batch) -> Batch:
        for connector in self._connectors:
            if hasattr(connector, "observe"):
                connector.observe(batch)
            batch = connector(batch)
        return batch

    @property
    def reward_size(self) -> Tensor:
        """The usual size of the rewards that the loss gets."""
        return self._scalers[0].size.usual / self._scalers[0].reward_unit

    def write_reward_unit(self, unit: Tensor) -> None:
        """Sets `unit` to the raw reward that corresponds to a reward of 1 in the loss."""
        unit.fill_(1)
        for connector in self._connectors:
            unit *= getattr(connector, "reward_unit", 1)


def _flatten_sequentials(connectors: Iterable[Any]) -> Iterator[Any]:
    """Replaces an `nn.Sequential` by its members, which need their own `observe` and unit."""
    for connector in connectors:
        is_chain = getattr(type(connector), "forward", None) is nn.Sequential.forward
        if is_chain and not (hasattr(connector, "observe") or hasattr(connector, "reward_unit")):
            yield from _flatten_sequentials(connector)
        else:
            yield connector


class TaskPipelines(nn.Module):
    """Gives each task its own batch connectors, so that each has its own reward statistics.

    If the config has no batch connectors, each task gets `scale_rewards`. Otherwise the task with
    the largest rewards would decide most of every update.
    """

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__()
        batch = config.connectors.batch or (Component(name="scale_rewards"),)
        connectors = config.connectors.model_copy(update={"batch": batch})
        config = config.model_copy(update={"connectors": connectors})
        self._pipelines = [BatchPipeline(config, spaces) for _ in range(spaces.env.tasks)]
        self.tasks = nn.ModuleList(self._pipelines)

    def forward(self, batch: Batch) -> Batch:
        tasks = batch.tasks
        result = None
        for task, pipeline in enumerate(self._pipelines):
            is_own = tasks == task
            own = pipeline.forward(batch._replace(valid=batch.valid & is_own))
            result = own if result is None else _columns_from(own, is_own, result)
        assert result
        return result

    @property
    def reward_size(self) -> Tensor:
        """The usual size of the rewards that the loss gets, in the task where it is largest."""
        return torch.stack([pipeline.reward_size for pipeline in self._pipelines]).amax()

    def write_reward_unit(self, units: Tensor) -> None:
        """Sets `units` [tasks] to the raw rewards that correspond to a reward of 1 in the loss."""
        for pipeline, unit in zip(self._pipelines, units, strict=True):
            pipeline.write_reward_unit(unit)


def make_batch_pipeline(config: Config, spaces: Spaces) -> BatchPipeline | TaskPipelines:
    return (TaskPipelines if spaces.env.tasks > 1 else BatchPipeline)(config, spaces)


def _columns_from(batch: Batch, columns: Tensor, others: Batch) -> Batch:
    """Takes the `columns` [B] that are true from `batch`, and the rest from `others`."""

    def pick(own: Tensor, other: Tensor) -> Tensor:
        if own is other:  # No connector has changed it.
            return own
        return own.where(columns.to(own.device).view(-1, *[1] * (own.ndim - 2)), other)

    return Batch(*map_columns(pick, batch[:-1], others[:-1]))._replace(share=batch.share)
