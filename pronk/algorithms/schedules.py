"""The current values of an algorithm's schedules, as tensors."""

import torch
from torch import nn

from pronk.config.algo import AlgoConfig
from pronk.config.schedule import value_at
from pronk.data.tensors import Tensors


class ScheduleTensors(nn.Module):
    """Holds each schedule's current value in a scalar tensor.

    The tensors change in place, so an update runs the same operations every time. They depend only
    on the step count, so checkpoints don't store them.
    """

    def __init__(self, config: AlgoConfig) -> None:
        super().__init__()
        self._schedules = config.schedules()
        self._trained_steps: int | None = None
        self._values: Tensors = {}
        for i in range(len(self._schedules)):
            self.register_buffer(f"value_{i}", torch.zeros(()), persistent=False)

    def replace(self, config: AlgoConfig) -> None:
        """Follows the schedules of `config` from the next call of `at`."""
        self._schedules = config.schedules()
        self._trained_steps = None

    def at(self, trained_steps: int) -> Tensors:
        """Returns the tensors by setting. It writes to them only if the step count has changed."""
        if trained_steps != self._trained_steps:
            self._trained_steps = trained_steps
            self._values = dict(zip(self._schedules, self.buffers(), strict=True))
            for name, schedule in self._schedules.items():
                self._values[name].fill_(value_at(schedule, trained_steps))
        return self._values
