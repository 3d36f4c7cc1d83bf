"""The recipes for environments with several agents."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pronk.config.loading import load_config, merged
from pronk.config.observed import Trial
from pronk.config.run import Config
from pronk.data.layouts import layout_of
from pronk.data.spaces import MIN_IMAGE_SIDE, Spaces
from pronk.errors import InputError

_SEATS = "actors.envs_per_actor"
_SEATS_FOR_OTHER_RECIPES = 16
_MINIBATCHES = 4
_MOST_ACTORS_FOR_PPO = 2


def in_whole_games(agents: int, given: Config, overrides: Mapping[str, Any]) -> Mapping[str, Any]:
    """Rounds an override of `actors.envs_per_actor` up to a multiple of the number of agents."""
    if agents and "envs_per_actor" in (merged({}, overrides).get("actors") or {}):
        return {**overrides, _SEATS: _rounded_up(given.actors.envs_per_actor, agents)}
    return overrides


def agent_recipe(
    spaces: Spaces,
    given: Config,
    own: Mapping[str, Any],
    overrides: Mapping[str, Any],
    named: str | None,
    resumed: Config | None,
    try_out: Callable[[], Trial],
) -> tuple[dict[str, Any], tuple[Config, str] | None]:
    """Returns the settings that any recipe needs, and a config and its reason if PPO suits.

    `own` are the settings that have been chosen so far, and `named` is the algorithm, if it is set.
    """
    agents = len(spaces.env.agents)
    may_choose = not (resumed or given.reproducible or "self_play" in merged({}, overrides))
    may_choose = may_choose and given.stop.return_mean is None
    competes = given.self_play.enabled or (may_choose and try_out().is_zero_sum)
    settings = {
        "self_play.enabled": competes,
        _SEATS: _rounded_up(_SEATS_FOR_OTHER_RECIPES, agents),
    }

    count = given.actors.count
    suits_ppo = named == "ppo" if named else count is None or 0 < count <= _MOST_ACTORS_FOR_PPO
    if suits_ppo and not (resumed or _has_large_images(spaces)):
        recipe = "selfplay-ppo" if competes else "agents-ppo"
        with suppress(InputError):  # Some setting may be one that only IMPALA has.
            config = load_config(recipe, {**own, **_sizes(recipe, agents, overrides), **overrides})
            return settings, (config, f"{recipe}, for {agents} agents{' that compete' * competes}")
        if named:
            settings |= _sizes(recipe, agents, overrides)
    return settings, None


def _sizes(recipe: str, agents: int, overrides: Mapping[str, Any]) -> dict[str, int]:
    """Returns sizes near the recipe's, with whole games in a chunk and whole chunks in a batch."""
    usual = load_config(recipe, {"env.id": "any"})
    sizes = {_SEATS: agents * max(1, round(usual.actors.envs_per_actor / agents))}
    asked = merged(merged(usual.model_dump(mode="json"), sizes), overrides)
    with suppress(TypeError, ValueError, ZeroDivisionError):  # `load_config` names a bad value.
        seats, unroll = asked["actors"]["envs_per_actor"], asked["algo"]["unroll_steps"]
        unit = math.lcm(_MOST_ACTORS_FOR_PPO * seats, _MINIBATCHES)
        steps = unroll * unit * max(1, round(usual.algo.batch_envs / unit))
        sizes |= {"algo.batch_steps": steps, "algo.minibatch_steps": steps // _MINIBATCHES}
    return sizes


def _has_large_images(spaces: Spaces) -> bool:
    """A game's board is not one, since dense layers can read it."""
    layouts = (layout_of(spaces, name, detect=True) for name in spaces.observations)
    return any(x.axes and min(x.encoder_shape[1:]) >= MIN_IMAGE_SIDE for x in layouts)


def _rounded_up(seats: int, agents: int) -> int:
    return seats + -seats % agents
