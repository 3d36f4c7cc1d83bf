"""The pipeline from chunks to the loss, and its built-in connectors."""

import torch
from torch import Tensor, nn

from pronk.batch import Batch
from pronk.components import Factory, build
from pronk.config.run import Config
from pronk.config.section import Positive
from pronk.models.moments import RunningMoments
from pronk.returns import discounted_sums
from pronk.spaces import Spaces

# Until some reward is seen, there is nothing to scale by.
_LEAST_DEVIATION = 1e-4


class ClipRewards(nn.Module):
    """Keeps rewards within plus or minus `limit`."""

    def __init__(self, config: Config, spaces: Spaces, limit: Positive = 1.0) -> None:
        super().__init__()
        self._limit = limit

    def forward(self, batch: Batch) -> Batch:
        return batch._replace(rewards=batch.rewards.clamp(-self._limit, self._limit))


class ScaleRewards(nn.Module):
    """Divides rewards by the running deviation of the discounted return since the last end."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__()
        self._gamma = config.algo.gamma
        self.returns = RunningMoments(())

    @property
    def reward_unit(self) -> Tensor:
        deviation = self.returns.variance.sqrt().float()
        return deviation.where(deviation > _LEAST_DEVIATION, 1.0)

    def observe(self, batch: Batch) -> None:
        rewards = batch.rewards.where(batch.valid, 0.0).double()
        terms = torch.cat([rewards[:1] + self._gamma * batch.return_so_far, rewards[1:]])
        carried = self._gamma * ~(batch.terminated | batch.truncated).roll(1, 0)
        returns = discounted_sums(terms=terms.flip(0), factors=carried.flip(0)).flip(0)
        self.returns.add(returns.flatten(), batch.valid.flatten())

    def forward(self, batch: Batch) -> Batch:
        return batch._replace(rewards=batch.rewards / self.reward_unit)


_BUILT_IN: dict[str, Factory] = {"clip_rewards": ClipRewards, "scale_rewards": ScaleRewards}


class BatchPipeline(nn.Module):
    """Each connector is made as `Connector(config, spaces, **settings)`, and maps Batch to Batch.

    One that keeps statistics updates them in `observe(batch)`, which sees each step once. If it is
    a module, checkpoints keep its buffers. If it divides rewards, `reward_unit` says by what.
    """

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__()
        self._connectors = [
            build("connectors.batch", component, _BUILT_IN, config, spaces)
            for component in config.connectors.batch
        ]
        self.saved = nn.ModuleList(x for x in self._connectors if isinstance(x, nn.Module))

    @torch.no_grad()
    def forward(self, batch: Batch) -> Batch:
        for connector in self._connectors:
            if hasattr(connector, "observe"):
                connector.observe(batch)
            batch = connector(batch)
        return batch

    def write_reward_unit(self, unit: Tensor) -> None:
        """Sets `unit` to the raw reward that 1 in the loss's rewards stands for."""
        unit.fill_(1)
        for connector in self._connectors:
            unit *= getattr(connector, "reward_unit", 1)
