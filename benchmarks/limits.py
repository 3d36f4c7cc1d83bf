"""An upper bound on speed: only stepping, inference and training, in plain torch."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from ale_py.vector_env import AtariVectorEnv
from torch import Tensor, nn

from pronk.host.resources import usable_cpus


def bare_costs(work: str) -> dict[str, float]:
    """Returns the CPU seconds per step of `pong`, `cartpole` or `cartpole-python`, by phase."""
    torch.set_num_threads(1)
    envs: Any
    if work == "pong":
        network, envs = _nature(), AtariVectorEnv("pong", 16, num_threads=1)
        inputs = torch.randint(256, (256, 84, 84, 4), dtype=torch.uint8).movedim(3, 1)
    else:
        hidden = nn.Linear(4, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh()
        network, inputs = nn.Sequential(*hidden, nn.Linear(256, 3)), torch.randn(512, 4)
        mode = "vector_entry_point" if work == "cartpole" else "sync"
        envs = gymnasium.make_vec("CartPole-v1", 128, mode)
    envs.reset(seed=0)
    count, actions = envs.num_envs, envs.single_action_space.n

    def forward(given: Tensor) -> Any:
        return network(given if given.is_floating_point() else given.float().div_(255))

    with torch.inference_mode():
        inference = _cpu_seconds(lambda: forward(inputs[:count])) / count
    return {
        "stepping": _cpu_seconds(lambda: envs.step(np.random.randint(actions, size=count))) / count,
        "inference": inference,
        "training": _cpu_seconds(lambda: forward(inputs).sum().backward()) / len(inputs),
    }


def limit(costs: dict[str, float]) -> float:
    """Returns the steps per second that all usable CPUs would reach at these costs."""
    return usable_cpus() / sum(costs.values())


def _nature() -> nn.Module:
    layers: list[nn.Module] = []
    for convolution in ((4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
        layers += [nn.Conv2d(*convolution), nn.ReLU(inplace=True)]
    layers += [nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(inplace=True), nn.Linear(512, 7)]
    network = nn.Sequential(*layers)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def _cpu_seconds(work: Callable[[], object]) -> float:
    work()
    calls, start = 0, time.process_time()
    while (spent := time.process_time() - start) < 1:
        work()
        calls += 1
    return spent / calls
