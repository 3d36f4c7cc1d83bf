"""Plays a policy for a fixed number of episodes."""

from contextlib import closing
from typing import Any

import numpy as np
import torch

from pronk.config.env import EnvConfig
from pronk.cores import usable_cores
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.making import make_envs
from pronk.envs.tally import EpisodeTally, Finished
from pronk.errors import InputError
from pronk.policy import Policy
from pronk.runs.summary import mean_info
from pronk.seeds import Purpose, derive_seeds

_MOST_ENVS = 16


def evaluate(
    policy: Policy, episodes: int, *, seed: int, deterministic: bool, first_index: int = 0
) -> dict[str, Any]:
    """Returns what `pronk eval --json` prints."""
    config = policy.config.env
    _, returns, lengths, info = _play(policy, episodes, seed, deterministic, first_index)
    return {
        "episodes": len(returns),
        "return_mean": float(returns.mean()),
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


@torch.inference_mode()
def _play(
    policy: Policy, episodes: int, seed: int, deterministic: bool, first_index: int
) -> Finished:
    """Each environment's number of episodes is fixed beforehand.

    Taking the first that end, from whichever environment, would favour the short ones.
    """
    agent, config = policy.agent, policy.config
    count = min(episodes, _MOST_ENVS, config.actors.envs_per_actor)
    owed = episodes // count + (np.arange(count) < episodes % count)
    *env_seeds, action_seed = derive_seeds(seed, Purpose.EVALUATION, count=count + 1)
    generator = torch.Generator().manual_seed(int(action_seed))
    tally, ended, final = EpisodeTally(count), [], None

    with closing(make_envs(config.env, count, usable_cores(), first_index)) as envs:
        observations = envs.reset(np.array(env_seeds))
        if envs.spaces.parts().observations.keys() != agent.spaces.env.parts().observations.keys():
            raise InputError(f"the policy is for {agent.spaces.env}, and not {envs.spaces}")
        inputs, state = agent.see(observations, np.ones(count, bool), None, {})
        while owed.any():
            noise = None if deterministic else agent.network.noise(torch.ones(count), generator)
            choice = agent.choose(inputs, state, noise, final)
            step = envs.step(agent.to_env(choice.sampled))
            inputs, state = agent.see(step.observations, step.reset, step.rewards, choice.state)
            final, counted = step.finished & ~step.reset, step.finished & (owed > 0)
            columns = step.rewards, step.valid, counted, step.info
            if len((finished := tally.add(*(column[None] for column in columns))).envs):
                ended.append(finished)
            owed -= counted
    return Finished(*map(np.concatenate, zip(*ended, strict=True)))


def _settings(config: EnvConfig) -> dict[str, Any]:
    unused = {"kwargs", "wrappers"} if atari_game(find_env(config.id)) else {"atari"}
    return config.model_dump(include={"id", "kwargs", "wrappers", "atari"} - unused)
