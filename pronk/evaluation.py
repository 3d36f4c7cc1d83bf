"""The report of `pronk eval`."""

import math
from contextlib import closing
from typing import Any

import numpy as np

from pronk.config.env import EnvConfig
from pronk.cores import usable_cores
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.making import make_envs
from pronk.policy import Policy
from pronk.runs.summary import mean_info
from pronk.spaces import Array
from pronk.trial import Trial, share_out


def evaluate(
    policy: Policy, episodes: int, *, seed: int, deterministic: bool, first_index: int = 0
) -> dict[str, Any]:
    """Returns what `pronk eval --json` prints."""
    config, owed = policy.config.env, share_out(episodes, policy.config)
    with closing(make_envs(config, len(owed), usable_cores(), first_index)) as envs:
        trial = Trial(policy.agent, envs, owed, seed, deterministic=deterministic)
        while not trial.is_over:
            trial.step()
    _, returns, lengths, info = trial.episodes()
    return {
        "episodes": len(returns),
        "return_mean": float(returns.mean()),
        "return_interval": confidence_interval(returns),
        "return_std": float(returns.std()),
        "return_min": float(returns.min()),
        "return_max": float(returns.max()),
        "episode_length_mean": float(lengths.mean()),
        **mean_info(dict(zip(config.metrics, info.T.tolist(), strict=True))),
        "returns": returns.tolist(),
        "checkpoint": policy.checkpoint,
        "deterministic": deterministic,
        "seed": seed,
        "env": _settings(config),
    }


def confidence_interval(values: Array) -> list[float] | None:
    """Student's 95% interval for their mean; None for a single value."""
    if not (freedom := len(values) - 1):
        return None
    # With t = sqrt(freedom) tan(angle), the density is cos(angle) ** (freedom - 1).
    angles = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))
    radius = math.tan(np.interp(0.95, mass / mass[-1], angles[1:])) * values.std()
    return [float(values.mean() - radius), float(values.mean() + radius)]


def _settings(config: EnvConfig) -> dict[str, Any]:
    unused = {"kwargs", "wrappers"} if atari_game(find_env(config.id)) else {"atari"}
    return config.model_dump(include={"id", "kwargs", "wrappers", "atari"} - unused)
