"""Plays a policy for a fixed number of episodes."""

from contextlib import closing
from typing import Any

import numpy as np

from pronk.config.env import EnvConfig
from pronk.cores import usable_cores
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.making import make_envs
from pronk.envs.tally import EpisodeTally
from pronk.policy import Policy
from pronk.seeds import Purpose, derive_seeds

_MOST_ENVS = 16


def evaluate(policy: Policy, episodes: int, *, seed: int, deterministic: bool) -> dict[str, Any]:
    """Returns what `pronk eval --json` prints.

    Each environment's number of episodes is fixed beforehand. Taking the first that end, from
    whichever environment, would favour the short ones.
    """
    config, count = policy.config.env, min(episodes, _MOST_ENVS)
    owed = episodes // count + (np.arange(count) < episodes % count)
    *env_seeds, action_seed = derive_seeds(seed, Purpose.EVALUATION, count=count + 1)
    policy.seed(int(action_seed))
    returns: list[float] = []
    lengths: list[int] = []
    tally = EpisodeTally(count)

    with closing(make_envs(config, count, usable_cores())) as envs:
        observations = envs.reset(np.array(env_seeds))
        while owed.any():
            actions, _ = policy.predict(observations, deterministic=deterministic)
            step = envs.step(actions)
            observations = step.observations
            counted = step.finished & (owed > 0)
            finished = tally.add(step.rewards[None], step.valid[None], counted[None])
            owed -= counted
            returns += finished.returns.tolist()
            lengths += finished.lengths.tolist()

    return {
        "episodes": len(returns),
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "return_min": min(returns),
        "return_max": max(returns),
        "episode_length_mean": float(np.mean(lengths)),
        "returns": returns,
        "checkpoint": policy.checkpoint,
        "deterministic": deterministic,
        "seed": seed,
        "env": _settings(config),
    }


def _settings(config: EnvConfig) -> dict[str, Any]:
    return config.model_dump(exclude={"kwargs" if atari_game(find_env(config.id)) else "atari"})
