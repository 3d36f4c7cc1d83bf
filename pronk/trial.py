"""Plays a fixed number of episodes, a step at a time."""

import numpy as np
import torch

from pronk.agent import Agent
from pronk.config.run import Config
from pronk.envs.interface import Envs
from pronk.envs.tally import EpisodeTally, Finished
from pronk.errors import InputError
from pronk.seeds import Purpose, derive_seeds
from pronk.spaces import Array

_MOST_ENVS = 16


class Trial:
    """Episodes under way. Each environment's number of them is fixed beforehand.

    Taking the first that end, from whichever environment, would favour the short ones.
    """

    @torch.inference_mode()
    def __init__(
        self, agent: Agent, envs: Envs, owed: Array, seed: int, *, deterministic: bool
    ) -> None:
        count = len(owed)
        *env_seeds, action_seed = derive_seeds(seed, Purpose.EVALUATION, count=count + 1)
        observations = envs.reset(np.array(env_seeds))
        if envs.spaces.parts().observations.keys() != agent.spaces.env.parts().observations.keys():
            raise InputError(f"the policy is for {agent.spaces.env}, and not {envs.spaces}")
        self._agent, self._envs, self._owed = agent, envs, owed.copy()
        self._generator = None if deterministic else torch.Generator().manual_seed(int(action_seed))
        self._inputs, self._state = agent.see(observations, np.ones(count, bool), None, {})
        self._final = np.zeros(count, bool)
        self._tally, self._ended = EpisodeTally(count), list[Finished]()

    @property
    def is_over(self) -> bool:
        return not self._owed.any()

    @torch.inference_mode()
    def step(self) -> None:
        agent, places = self._agent, torch.ones(len(self._owed))
        noise = agent.network.noise(places, self._generator) if self._generator else None
        choice = agent.choose(self._inputs, self._state, noise, self._final)
        step = self._envs.step(agent.to_env(choice.sampled))
        self._inputs, self._state = agent.see(
            step.observations, step.reset, step.rewards, choice.state
        )
        self._final, counted = step.finished & ~step.reset, step.finished & (self._owed > 0)
        columns = step.rewards, step.valid, counted, step.info
        if len((finished := self._tally.add(*(column[None] for column in columns))).envs):
            self._ended.append(finished)
        self._owed -= counted

    def episodes(self) -> Finished:
        return Finished(*map(np.concatenate, zip(*self._ended, strict=True)))


def share_out(episodes: int, config: Config) -> Array:
    """How many episodes each of a trial's environments is to play."""
    count = min(episodes, _MOST_ENVS, config.actors.envs_per_actor)
    return episodes // count + (np.arange(count) < episodes % count)
