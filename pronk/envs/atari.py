"""Atari games on ale-py's vector environment, with the DeepMind preprocessing."""

import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode

from pronk.config.env import AtariConfig
from pronk.envs.interface import Step
from pronk.spaces import Array, Spaces


class AtariEnvs:
    """Gives raw rewards and whole games, with a lost life as a termination that resets nothing."""

    def __init__(self, game: str, config: AtariConfig, count: int, threads: int) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._env = AtariVectorEnv(
            game,
            count,
            num_threads=min(threads, count),
            img_height=config.frame_size,
            img_width=config.frame_size,
            frameskip=config.frame_skip,
            maxpool=config.frame_skip > 1,
            stack_num=config.frame_stack,
            repeat_action_probability=config.sticky_actions,
            noop_max=config.noop_max,
            use_fire_reset=config.fire_on_reset,
            full_action_space=config.full_action_space,
            max_num_frames_per_episode=config.max_frames,
            # Only this mode reports the lives that were left at a game's last step.
            autoreset_mode=AutoresetMode.NEXT_STEP,
            # ALE's clipping would lose the score, and its episodic life restarts the whole game.
            reward_clipping=False,
            episodic_life=False,
        )
        self.spaces = Spaces.checked(
            self._env.single_observation_space, self._env.single_action_space, stacked=True
        )
        self._terminal_on_life_loss = config.terminal_on_life_loss
        self._finished = np.zeros(count, bool)
        self._lives = np.zeros(count, np.int32)

    def reset(self, seeds: Array) -> Array:
        observations: Array
        observations, info = self._env.reset(seed=seeds)
        self._finished, self._lives = np.zeros_like(self._finished), info["lives"].copy()
        return observations

    def step(self, actions: Array) -> Step:
        observations, rewards, terminated, truncated, info = self._env.step(actions)
        dummy, self._finished = self._finished, terminated | truncated
        if self._terminal_on_life_loss:
            terminated = terminated | ((info["lives"] < self._lives) & ~dummy)
            self._lives = info["lives"].copy()
        return Step(
            observations=observations,
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            reset=dummy,
            valid=~dummy,
            finished=self._finished,
        )

    def close(self) -> None:
        self._env.close()
