"""Captures the rendered frames of one environment's first episode."""

from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from pronk.config.env import EnvConfig
from pronk.data.nesting import Parts
from pronk.data.spaces import Array
from pronk.envs.checks.calls import Calls
from pronk.envs.factories import takes_keyword
from pronk.envs.games.pettingzoo import is_game
from pronk.envs.interface import Envs, Step
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.making import AnyEnvs, make_envs
from pronk.envs.vector.atari import reset_games, vector_games
from pronk.envs.vector.native import declared_mode, has_finals
from pronk.errors import InputError, describe
from pronk.host.extras import install_command

_IMAGES = "rgb_array"
_MODE = f"render_mode={_IMAGES!r}"


class Film:
    """An environment, `envs`, that appends an image [H, W, 3] to `frames` as it is stepped.

    With several tasks, it is the first task's.
    """

    def __init__(self, config: EnvConfig, index: int, calls: Calls | None = None) -> None:
        self.frames: list[Array] = []
        self.rate = 30.0
        """The frame rate, in frames per second."""
        self.envs: AnyEnvs
        config = next(iter(config.each_task().values()))
        if game := atari_game(found := find_env(config.id), config.kwargs):
            self.envs, self.rate = _AtariRecorder(game, config, self), 60 / config.atari.frame_skip
        else:
            if isinstance(found, EnvSpec) or takes_keyword(found, "render_mode"):
                kwargs = {**config.kwargs, "render_mode": _IMAGES}
                config = config.model_copy(update={"kwargs": kwargs})
            self.envs = make_envs(config, 1, 1, index, calls, self._recorded, is_trained=True)

    def _recorded(self, env: Any) -> Any:
        if isinstance(env, VectorEnv):
            return _VectorRecorder(env, self)
        modes = getattr(env, "metadata", {}).get("render_modes", ())
        if getattr(env, "render_mode", None) != _IMAGES and _IMAGES in modes:
            env.unwrapped.render_mode = _IMAGES  # Its factory takes no `render_mode`.
        return (_GameRecorder if is_game(env) else _SingleRecorder)(env, self)


class _FrameRecorder:
    env: Any

    def __init__(self, env: Any, film: Film) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._film, self._resets = film, 0
        film.rate = getattr(env, "metadata", {}).get("render_fps") or film.rate

    def reset(self, **kwargs: Any) -> Any:
        self._resets += 1
        return self._capture(self.env.reset(**kwargs))

    def step(self, action: Any) -> Any:
        return self._capture(self.env.step(action))

    def _capture(self, result: Any) -> Any:
        if self._resets > 1:
            return result
        try:
            rendered = self.env.render()
            frame = np.array(rendered[0] if isinstance(self.env, VectorEnv) else rendered)
        except Exception as error:
            cause = describe(error)
            if "pygame is not installed" in cause:
                cause = f"it needs pygame: {install_command('video')}"
            raise InputError(f"the environment can't render with {_MODE}: {cause}") from error
        if frame.shape[2:] != (3,) or frame.dtype != np.uint8:
            raise InputError(
                "for a video, the environment's `render` should give uint8 [H, W, 3], as it does "
                f"with {_MODE}"
            )
        self._film.frames.append(frame)
        return result


class _SingleRecorder(_FrameRecorder, gymnasium.Wrapper[Any, Any, Any, Any]):
    pass


class _GameWrapper:
    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)


class _GameRecorder(_FrameRecorder, _GameWrapper):
    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        return result if action is None else self._capture(result)  # None removes a dead agent.


class _VectorRecorder(_FrameRecorder, VectorWrapper):
    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        _, _, terminated, truncated, info = result
        resets_at_once = declared_mode(self.env) is AutoresetMode.SAME_STEP or has_finals(info)
        self._resets += bool(resets_at_once and (terminated[0] or truncated[0]))
        return self._capture(result)


class _AtariRecorder:
    """An Atari game, and a colour copy that gets the same seed and actions and supplies frames.

    The copy is needed because ALE's vector environment can't render.
    """

    is_concurrent = False

    def __init__(self, game: EnvSpec, config: EnvConfig, film: Film) -> None:
        self._played, self._film = cast(Envs, make_envs(config, 1, quiet=True)), film
        self._shown = vector_games(game, config, 1, 1, as_on_screen=True)
        self.spaces = self._played.spaces

    def reset(self, seeds: Array) -> Parts:
        self._film.frames.append(reset_games(self._shown, seeds)[0][0, -1].copy())
        return self._played.reset(seeds)

    def step(self, actions: Parts) -> Step:
        self._film.frames.append(self._shown.step(*actions.values())[0][0, -1].copy())
        return self._played.step(actions)

    def abandon(self, wanted: Array) -> Array:
        return self._played.abandon(wanted)

    def close(self) -> None:
        self._played.close()
        self._shown.close()
