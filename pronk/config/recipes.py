"""Recipes: the presets that `pronk train ENV_ID` chooses by the environment's spaces."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from gymnasium.spaces import Box

from pronk.config.env import EnvConfig
from pronk.config.loading import load_config, parse_config, presets
from pronk.config.run import Config
from pronk.data.spaces import EnvSpaces, Spaces

if TYPE_CHECKING:
    from pronk.local.probe import Registration

RECIPES = ("discrete", "continuous", "pixels", "atari")
"""The presets that `recipe_config` chooses among."""


class EnvInspector(Protocol):
    """Looks up environments and their spaces, on a machine that has the simulator."""

    def exists(self, env_id: str) -> bool: ...

    def find(self, config: EnvConfig, also_suggest: list[str]) -> "Registration": ...

    def spaces(self, config: EnvConfig) -> EnvSpaces: ...


def recipe_config(env_id: str, overrides: Mapping[str, Any], inspector: EnvInspector) -> Config:
    """Returns the environment's recipe, with its `reward_threshold` as goal unless it is Atari."""
    own: dict[str, Any] = {"env.id": env_id}
    section = {key: x for key, x in overrides.items() if key.partition(".")[0] == "env"}
    env = parse_config("", env_id, {**own, **section}).env
    registration = inspector.find(env.model_copy(update={"id": env_id}), [*presets()])
    if registration.is_atari:
        return load_config("atari", {**own, **overrides})
    own["stop.return_mean"] = registration.reward_threshold
    return load_config(_recipe_for(inspector.spaces(env).parts()), {**own, **overrides})


def _recipe_for(spaces: Spaces) -> str:
    if spaces.has_images:
        return "pixels"
    return "continuous" if any(isinstance(x, Box) for x in spaces.actions.values()) else "discrete"
