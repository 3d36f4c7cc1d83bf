"""What an Atari id and `env.kwargs` ask for, and how a run's `env.atari` differs from that."""

from typing import Any

from gymnasium.envs.registration import EnvSpec

from pronk.config.env import AtariConfig, EnvConfig
from pronk.errors import InputError

_SETTINGS = {
    "frameskip": "frame_skip",
    "repeat_action_probability": "sticky_actions",
    "full_action_space": "full_action_space",
    "max_num_frames_per_episode": "max_frames",
}
"""The key in `env.atari` for each of ALE's own arguments."""
_VARIANTS = "mode", "difficulty"


def atari_settings(spec: EnvSpec, config: EnvConfig) -> AtariConfig:
    """Returns `env.atari`, with the id's own sticky actions unless it sets them."""
    for key in config.kwargs.keys() - {*_VARIANTS}:
        advice = f"set env.atari.{_SETTINGS[key]}" if key in _SETTINGS else "see env.atari"
        raise InputError(
            f"Atari games take mode, difficulty and obs_type=ram in env.kwargs, but not {key}; "
            + advice
        )
    if config.wrappers:
        raise InputError("Atari games take their settings from env.atari, and no env.wrappers")
    if config.atari.sticky_actions is not None:
        return config.atari
    sticky = spec.kwargs.get("repeat_action_probability", 0.25)  # That is ALE's default.
    return config.atari.model_copy(update={"sticky_actions": sticky})


def game_variant(spec: EnvSpec, config: EnvConfig) -> dict[str, Any]:
    """Returns the mode and the difficulty, where either is set."""
    given = {**spec.kwargs, **config.kwargs}
    return {key: given[key] for key in _VARIANTS if given.get(key) is not None}


def changes_to_id(spec: EnvSpec, settings: AtariConfig) -> list[str]:
    """Describes each way in which the run's game is not the one that the id registers."""
    changes = [
        f"{key}={spec.kwargs[key]} becomes env.atari.{name}={getattr(settings, name)}"
        for key, name in _SETTINGS.items()
        if spec.kwargs.get(key) not in (None, getattr(settings, name))
    ]
    if spec.max_episode_steps:
        changes.append(f"max_episode_steps becomes env.atari.max_frames={settings.max_frames}")
    return changes + [f"the wrapper {x.name} is left out" for x in spec.additional_wrappers]
