"""What a training step can't do without: the environment, and the network's matrix products."""

import time
from collections.abc import Callable
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import torch

from pronk.config.algo import ReplayConfig
from pronk.config.env import EnvConfig
from pronk.config.importing import find
from pronk.runs.directory import RunDirectory

_PASSES_IN_AN_UPDATE = 3
"""The backward pass has twice the products of the forward pass."""


def bare_seconds(run: Path) -> float:
    """Returns the CPU seconds of a step of that run, if nothing else took any time.

    Each weight counts once in a pass. That leaves out targets, attention and a set's many rows.
    """
    checkpoint = RunDirectory(run).checkpoints.load()
    algo = checkpoint.config.algo
    uses = algo.replay_ratio if isinstance(algo, ReplayConfig) else algo.epochs
    weights = sum(x.size for x in checkpoint.network.values() if x.ndim == 2)
    products = weights * (1 + _PASSES_IN_AN_UPDATE * uses)
    return _step_seconds(checkpoint.config.env) + products * _product_seconds()


@cache
def _product_seconds() -> float:
    """The time of one multiplication and addition, within large matrices."""
    torch.set_num_threads(1)
    matrix = torch.ones(512, 512)
    return _cpu_seconds(lambda: matrix @ matrix) / 512**3


def _step_seconds(config: EnvConfig) -> float:
    """With several agents, a step is one agent's action."""
    env = find("env.id", config.id)(**config.kwargs)
    env.reset(seed=0)
    agents = [*getattr(env, "agents", ())]

    def action() -> Any:
        if agents:
            return {agent: env.action_space(agent).sample() for agent in agents}
        return env.action_space.sample()

    actions = cycle([action() for _ in range(16)])

    def step() -> None:
        _, _, terminated, _, _ = env.step(next(actions))
        is_over = not env.agents if agents else terminated
        if is_over:
            env.reset()

    return _cpu_seconds(step) / max(len(agents), 1)


def _cpu_seconds(work: Callable[[], object]) -> float:
    calls = 0
    start = time.process_time()
    while (spent := time.process_time() - start) < 0.3:
        for _ in range(20):
            work()
        calls += 20
    return spent / calls
