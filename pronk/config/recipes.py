"""Recipes: the presets that `pronk train ENV_ID` chooses by the environment's spaces."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from gymnasium.spaces import Box

from pronk.config.env import EnvConfig
from pronk.config.loading import load_config, parse_config, presets
from pronk.config.run import Config
from pronk.config.saved import carried_over
from pronk.data.layouts import has_pixels
from pronk.data.spaces import MAX_TASKS, EnvSpaces, Spaces

if TYPE_CHECKING:
    from pronk.local.probe import Registration

RECIPES = ("discrete", "continuous", "pixels", "atari")
"""The presets that `recipe_config` chooses among."""


class EnvInspector(Protocol):
    """Looks up environments and their spaces, on a machine that has the simulator."""

    def exists(self, env_id: str) -> bool: ...

    def find(self, config: EnvConfig, also_suggest: list[str]) -> "Registration": ...

    def spaces(self, config: EnvConfig) -> EnvSpaces: ...


def recipe_config(
    env_id: str,
    overrides: Mapping[str, Any],
    inspector: EnvInspector,
    resumed: Config | None = None,
) -> Config:
    """Returns the environment's recipe. `resumed` is the config of the run that it continues.

    The goal is the environment's `reward_threshold`, except for Atari games and several tasks.
    """
    own: dict[str, Any] = {"env.id": env_id}
    sections = {key: x for key, x in overrides.items() if key.partition(".")[0] in ("env", "model")}
    roomy = dict.fromkeys(["actors.envs_per_actor", "algo.max_lag"], MAX_TASKS)  # For any tasks.
    given = parse_config("", env_id, {**own, **sections, **roomy})
    given = carried_over(resumed, given) if resumed else given
    registration = inspector.find(given.env.model_copy(update={"id": env_id}), [*presets()])
    if registration.is_atari:
        return load_config("atari", {**own, **overrides})
    own["stop.return_mean"] = None if given.env.tasks else registration.reward_threshold
    recipe = _recipe_for(inspector.spaces(given.env).parts(), given.model.detect_layouts)
    return load_config(recipe, {**own, **overrides})


def _recipe_for(spaces: Spaces, detect_layouts: bool) -> str:
    if has_pixels(spaces, detect_layouts):
        return "pixels"
    return "continuous" if any(isinstance(x, Box) for x in spaces.actions.values()) else "discrete"
