"""Makes a user's network compute on the learner what it computes on an actor."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from pronk.algorithms.interface import Algorithm
from pronk.algorithms.target import Target
from pronk.data import ranks
from pronk.data.batch import Batch
from pronk.models.actor_critic import ActorCritic
from pronk.models.weights import users_buffers

_UNROLLS_FOR_STATISTICS = 16


class ActingMode:
    """Keeps an algorithm's network, and its target copies, in evaluation mode during updates.

    A loss that compares the learner's probabilities with the actors' would take dropout's noise, or
    a minibatch's own statistics, for a change of the policy. Running statistics follow each batch
    afterwards instead, as those of `model.normalize_observations` do.
    """

    def __init__(self, algorithm: Algorithm[Any]) -> None:
        self._network = network = algorithm.network
        self._modules = [x for x in network.modules() if x.training]
        self._buffers = sorted(users_buffers(network))
        targets = [x for x in algorithm.modules() if isinstance(x, Target)]
        for module in nn.ModuleList([network, *targets]).modules():
            _stop_training(module)

    @torch.no_grad()
    def observe(self, batch: Batch) -> None:
        """Shows the network part of a batch in training mode, if it has any statistics to keep."""
        if not self._buffers:
            return
        network = self._network
        unroll = network.unroll if isinstance(network, ActorCritic) else network.unroll_policy
        with self._training():
            unroll(batch.columns(0, _UNROLLS_FOR_STATISTICS))
        ranks.copy_from_leader(map(network.get_buffer, self._buffers), batch.valid.device)

    @contextmanager
    def _training(self) -> Iterator[None]:
        for module in self._modules:
            module.training = True
        try:
            yield
        finally:
            for module in self._modules:
                _stop_training(module)


def _stop_training(module: nn.Module) -> None:
    if isinstance(module, nn.RNNBase):  # cuDNN gives gradients only in training mode.
        module.dropout = 0.0
    else:
        module.training = False
