"""Users' networks and algorithms that say, rightly or not, that they can be traced."""

import torch
from torch import nn

from pronk.algorithms.interface import Algorithm, Loss
from pronk.config.algo import ActorCriticConfig


class Gated(nn.Module):
    traceable = True

    def __init__(self, shapes):
        super().__init__()
        self.layer = nn.Linear(shapes["observation"][0], 16)

    def forward(self, inputs):
        values, gates = self.layer(inputs["observation"]).chunk(2, dim=1)
        return values * gates.sigmoid()


class Inheriting(Gated):
    """It makes no promise of its own."""


class Branching(Gated):
    traceable = True

    def forward(self, inputs):
        features = super().forward(inputs)
        return features if features.abs().max() < 1e6 else features.tanh()


class Reinforce(Algorithm):
    traceable = True
    Config = ActorCriticConfig

    def loss(self, batch, trained_steps):
        unroll = self.network.unroll(batch)
        gains = batch.rewards * unroll.policy.log_prob(batch.actions)
        bonus = self.scheduled("lr", trained_steps) * unroll.policy.entropy()
        return Loss(-batch.mean(gains + bonus), None, {})


class Noisy(Reinforce):
    traceable = True

    def loss(self, batch, trained_steps):
        noise = torch.randn(batch.rewards.shape)
        return super().loss(batch._replace(rewards=batch.rewards + noise), trained_steps)


class Decaying(Reinforce):
    traceable = True

    def update_step(self, batch, trained_steps, optimizers):
        loss = super().update_step(batch, trained_steps, optimizers)
        with torch.no_grad():
            for parameter in self.network.parameters():
                parameter.mul_(0.9)
        return loss
