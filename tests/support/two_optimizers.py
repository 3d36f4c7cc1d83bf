"""An algorithm with a critic that actors never see, and an optimizer for each of its networks."""

import torch
from torch import nn

from pronk.algorithms.interface import Algorithm, Loss
from pronk.algorithms.ppo import Ppo
from pronk.config.algo import OffPolicyConfig
from pronk.config.schedule import Schedule
from pronk.models.policy_network import PolicyNetwork


class FollowsCritic(Algorithm):
    """The critic learns each action's reward, and the policy prefers what the critic expects."""

    class Config(OffPolicyConfig):
        temperature: Schedule = ((0, 2.0), (20_000, 0.1))

    def __init__(self, config, spaces):
        super().__init__(config, spaces)
        (features,) = self.network.inputs.shapes["observation"]
        self.critic = nn.Linear(features, self.network.distribution.width)

    @classmethod
    def make_network(cls, config, spaces):
        return PolicyNetwork(config.model, spaces)

    def trained_modules(self):
        return {"network": self.network, "critic": self.critic}

    def update_step(self, batch, trained_steps, optimizers):
        observations = batch.observations["observation"][:-1]
        taken = self.critic(observations).gather(-1, batch.actions["action"][..., None])[..., 0]
        error = batch.mean((taken - batch.rewards).square())
        critic = optimizers["critic"].minimize(Loss(error, None, {"critic_loss": error}))

        with torch.no_grad():
            rewards = self.critic(observations)
        log_probs = self.network.unroll_policy(batch).log_softmax(-1)
        soft_rewards = rewards - self.scheduled("temperature", trained_steps) * log_probs
        gain = batch.mean((log_probs.exp() * soft_rewards).sum(-1))
        actor = optimizers["network"].minimize(Loss(-gain, None, {}))
        return Loss(critic.total + actor.total, None, critic.diagnostics | actor.diagnostics)


class UnchangedPpo(Ppo):
    pass
