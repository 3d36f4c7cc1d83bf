"""The batch pipeline of a run with several tasks."""

import torch
from torch import Tensor, nn

from pronk.config.component import Component
from pronk.config.run import Config
from pronk.connectors.batches import BatchPipeline
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.data.trees import map_columns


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
