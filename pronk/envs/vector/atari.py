"""Atari games on ale-py's vector environment, with the DeepMind preprocessing."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from ale_py import ALEInterface, AtariEnv, LoggerMode
from ale_py.vector_env import AtariVectorEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from pronk.config.env import EnvConfig
from pronk.data.spaces import Array
from pronk.envs.checks.calls import Calls
from pronk.envs.lookup import atari_settings, changes_to_id, game_variant
from pronk.envs.vector.native import NativeEnvs
from pronk.host.extras import needing_extra

log = logging.getLogger(__name__)


class AtariEnvs(NativeEnvs):
    """Atari games with raw rewards. A lost life can end the return without resetting the game."""

    def __init__(
        self, game: EnvSpec, env: EnvConfig, count: int, threads: int, calls: Calls, *, warn: bool
    ) -> None:
        if warn and (changes := changes_to_id(game, atari_settings(game, env))):
            log.warning("this run changes %s: %s", env.id, "; ".join(changes))
        super().__init__(vector_games(game, env, count, threads), env, calls)
        self.spaces = replace(self.spaces, stacked=True)
        self._terminal_on_life_loss = env.atari.terminal_on_life_loss
        self._lives = np.zeros(count, np.int32)  # No game loses a life on its first step.

    def _reset(self, seeds: Array) -> Any:
        return reset_games(self._env, seeds)

    def _ends_return(self, terminated: Array, valid: Array, info: Mapping[str, Any]) -> Array:
        before, self._lives = self._lives, info["lives"].copy()
        lost = (self._lives < before) & valid
        return terminated | lost if self._terminal_on_life_loss else terminated


def reset_games(games: Any, seeds: Array) -> Any:
    return games.reset(seed=seeds if isinstance(games, AtariVectorEnv) else seeds.tolist())


def vector_games(
    game: EnvSpec, env: EnvConfig, count: int, threads: int, *, as_on_screen: bool = False
) -> VectorEnv[Any, Any, Any]:
    """Makes a vector environment. `as_on_screen` gives full-size colour frames, for videos."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    config = atari_settings(game, env)
    height, width = (210, 160) if as_on_screen else (config.frame_size, config.frame_size)

    def single() -> gymnasium.Env[Any, Any]:
        made: gymnasium.Env[Any, Any] = AtariEnv(
            game.kwargs["game"],
            frameskip=1,
            repeat_action_probability=config.sticky_actions or 0,
            full_action_space=config.full_action_space,
            max_num_frames_per_episode=config.max_frames,
            **variant,
        )
        preprocessing = config.noop_max, config.frame_skip, (width, height)
        made = AtariPreprocessing(made, *preprocessing, grayscale_obs=not as_on_screen)
        made = _FireOnReset(made) if config.fire_on_reset else made
        return FrameStackObservation(made, config.frame_stack, padding_type="zero")

    if variant := game_variant(game, env):  # ALE's own vector environment has no modes.
        with needing_extra("opencv"):
            import cv2  # noqa: F401
        return SyncVectorEnv([single] * count)
    return AtariVectorEnv(
        game.kwargs["game"],
        count,
        num_threads=min(threads, count),
        img_height=height,
        img_width=width,
        grayscale=not as_on_screen,
        frameskip=config.frame_skip,
        maxpool=config.frame_skip > 1,
        stack_num=config.frame_stack,
        repeat_action_probability=config.sticky_actions or 0,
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


class _FireOnReset(gymnasium.Wrapper[Any, Any, Any, Any]):
    def reset(self, **kwargs: Any) -> Any:
        observation, info = self.env.reset(**kwargs)
        actions = self.get_wrapper_attr("get_action_meanings")()
        if "FIRE" in actions:
            observation, *_, info = self.env.step(actions.index("FIRE"))
        return observation, info
