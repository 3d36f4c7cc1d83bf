"""The settings of behaviour cloning."""

from pronk.config.algo import ActorCriticConfig, OffPolicyConfig
from pronk.config.schedule import Schedule
from pronk.config.section import Count


class BcConfig(OffPolicyConfig, ActorCriticConfig):
    """Behaviour cloning: imitates the actions in `dataset.path`, and collects no steps."""

    name: str = "bc"
    unroll_steps: Count = 8
    batch_steps: Count = 2048
    minibatch_steps: Count | None = 256
    lr: Schedule = 2e-3
    entropy_weight: Schedule = 0.0
