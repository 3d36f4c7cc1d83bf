"""R2D2 (Kapturowski et al. 2019): recurrent replay, with stored state and burn-in."""

import torch
from torch import Tensor

from pronk.algorithms.dqn import Dqn, of_actions, quantile_loss
from pronk.algorithms.interface import Loss
from pronk.algorithms.r2d2_config import R2d2Config
from pronk.algorithms.r2d2_network import RecurrentQNetwork, squashed, unsquashed
from pronk.algorithms.replay.sequences import SequenceReplay
from pronk.algorithms.target import Target
from pronk.config.run import Config as RunConfig
from pronk.data.batch import Batch
from pronk.data.spaces import Spaces
from pronk.returns import NStep

_WEIGHT_OF_LARGEST_ERROR = 0.9


class R2d2(Dqn):
    """Q-learning on sequences. Its errors are measured between `squashed` values."""

    Config = R2d2Config
    network: RecurrentQNetwork
    target: Target[RecurrentQNetwork]  # type: ignore[assignment]

    @classmethod
    def make_network(cls, config: RunConfig, spaces: Spaces) -> RecurrentQNetwork:
        assert isinstance(config.algo, R2d2Config)
        return RecurrentQNetwork(config.algo, config.model, spaces)

    def make_replay(self, spaces: Spaces) -> SequenceReplay:
        return SequenceReplay(self.config, spaces, self.network)

    def loss(self, batch: Batch, trained_steps: int) -> Loss:
        """Returns the Huber loss of the TD errors on sequences from `SequenceReplay.draw`."""
        (actions,) = batch.actions.values()
        scale, shape = self.network.value_scale, batch.valid.shape
        quantiles = self.network.unroll_quantiles(batch)
        found = of_actions(quantiles[: shape.numel()], actions.flatten())
        wanted = self._targets(batch, quantiles.detach())
        values, targets = (x.mean(1).view(shape) for x in (found, wanted))
        errors = sequence_errors(scale.bounded((values - targets).detach()), batch.valid)
        losses = quantile_loss(found, wanted, scale.deviation).view(shape)
        total = batch.mean(self.weights_of(batch, errors, scale) * losses)
        return Loss(total, targets, self._diagnostics(batch, total, values, targets))

    def first_errors(self, batch: Batch, ahead: NStep) -> Tensor | None:
        errors = super().first_errors(batch, ahead)
        if errors is None:
            return None
        values = batch.extras["action_value"]
        errors = squashed(values + errors) - squashed(values)
        return sequence_errors(errors, batch.valid).expand_as(errors)

    def _as_returns(self, values: Tensor) -> Tensor:
        return unsquashed(values)

    @torch.no_grad()
    def _targets(self, batch: Batch, online: Tensor) -> Tensor:
        """Returns the squashed n-step targets [T * B, K], given the network's own quantiles."""
        observations = {name: x.flatten(0, 1) for name, x in batch.observations.items()}
        quantiles = unsquashed(self.target.network.unroll_quantiles(batch))
        values = self.network.action_values(quantiles, observations)
        choosing = values
        if self.config.double:
            choosing = self.network.action_values(unsquashed(online), observations)
        best = of_actions(quantiles, choosing.argmax(-1)).unflatten(0, (len(batch.valid) + 1, -1))
        later = best.gather(0, batch.extras["later_rows"].unsqueeze(-1).expand_as(best[1:]))
        rewards = batch.rewards
        (actions,) = batch.actions.values()
        if self.config.gap_weight:
            now = values[: actions.numel()].unflatten(0, actions.shape)
            gaps = now.amax(-1) - now.gather(-1, actions.unsqueeze(-1)).squeeze(-1)
            rewards = rewards - self.config.gap_weight * gaps.where(batch.valid, 0.0)
        wanted = rewards.unsqueeze(-1) + batch.extras["discounts"].unsqueeze(-1) * later
        return squashed(wanted).flatten(0, 1)


def sequence_errors(errors: Tensor, valid: Tensor) -> Tensor:
    """Returns what sets each sequence's priority [1, B]: mostly its largest TD error."""
    sizes = errors.abs().where(valid, 0.0)
    means = sizes.sum(0, keepdim=True) / valid.float().sum(0, keepdim=True).clamp(min=1)
    return means.lerp(sizes.amax(0, keepdim=True), _WEIGHT_OF_LARGEST_ERROR)
