"""Atari games on ale-py's vector environment, with the DeepMind preprocessing."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode

from pronk.config.env import AtariConfig, EnvConfig
from pronk.data.spaces import Array
from pronk.envs.calls import Calls
from pronk.envs.native import NativeEnvs


class AtariEnvs(NativeEnvs):
    """Atari games with raw rewards. A lost life can end the return without resetting the game."""

    may_use_torch = False

    def __init__(self, game: str, env: EnvConfig, count: int, threads: int, calls: Calls) -> None:
        super().__init__(vector_games(game, env.atari, count, threads), env.metrics, calls)
        self.spaces = replace(self.spaces, stacked=True)
        self._terminal_on_life_loss = env.atari.terminal_on_life_loss
        self._lives = np.zeros(count, np.int32)  # No game loses a life on its first step.

    def _seed(self, seeds: Array) -> Any:
        return seeds

    def _ends_return(self, terminated: Array, valid: Array, info: Mapping[str, Any]) -> Array:
        before, self._lives = self._lives, info["lives"].copy()
        lost = (self._lives < before) & valid
        return terminated | lost if self._terminal_on_life_loss else terminated


def vector_games(
    game: str, config: AtariConfig, count: int, threads: int, *, as_on_screen: bool = False
) -> AtariVectorEnv:
    """Makes ALE's vector environment. `as_on_screen` gives full-size colour frames, for videos."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    height, width = (210, 160) if as_on_screen else (config.frame_size, config.frame_size)
    return AtariVectorEnv(
        game,
        count,
        num_threads=min(threads, count),
        img_height=height,
        img_width=width,
        grayscale=not as_on_screen,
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
