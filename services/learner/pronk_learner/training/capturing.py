"""Decides which parts of a batch's work are captured as graphs."""

import torch
from torch import nn

from pronk.config.algorithms import BUILT_IN
from pronk.config.run import Config


def is_built_in(config: Config) -> bool:
    """Whether the learner runs none of the user's code, which may do anything on each call."""
    model = config.model
    encoders = (x.encoder for x in (model, *model.parts.values()))
    components = (model.core, *encoders, *config.connectors.batch)
    return config.algo.name in BUILT_IN and not any(":" in x.name for x in components)


def may_capture(config: Config) -> bool:
    """Whether the work is the same on each call. A rank's share of a batch varies in size."""
    return is_built_in(config) and config.learner.ranks == 1


def may_capture_network(
    config: Config, network: nn.Module, device: torch.device, *, bfloat16: bool
) -> bool:
    """Whether to capture passes through the network too.

    On a CPU, convolutions and bfloat16 are faster in torch, and Python's share of them is small.
    """
    if device.type != "cpu":
        return may_capture(config)
    convolves = any(isinstance(module, nn.Conv2d) for module in network.modules())
    return may_capture(config) and not (convolves or bfloat16 or config.learner.compile)
