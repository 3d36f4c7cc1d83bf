"""The recipes for environments with several agents."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pronk.config.algo import ReplayConfig
from pronk.config.loading import load_config, merged
from pronk.config.observed import Trial
from pronk.config.run import Config
from pronk.data.layouts import layout_of
from pronk.data.spaces import MIN_IMAGE_SIDE, Spaces
from pronk.errors import InputError

_SEATS = "actors.envs_per_actor"
_BOARD_SIDES = range(5, 11)
_FOR_BOARDS = {"model.convolutions": [[128, 4, 1]], "model.layers": [128]}
"""A pattern is the same anywhere on a board, which dense layers take far longer to learn."""


def in_whole_games(agents: int, given: Config, overrides: Mapping[str, Any]) -> Mapping[str, Any]:
    """Rounds an override of `actors.envs_per_actor` up to a multiple of the number of agents."""
    if agents and "envs_per_actor" in (merged({}, overrides).get("actors") or {}):
        return {**overrides, _SEATS: agents * math.ceil(given.actors.envs_per_actor / agents)}
    return overrides


def self_play_settings(
    given: Config, overrides: Mapping[str, Any], try_out: Callable[[], Trial]
) -> dict[str, Any]:
    """Turns self-play on for a zero-sum game in a new run, unless the settings rule that out."""
    is_ruled_out = given.reproducible or given.stop.return_mean is not None
    is_ruled_out = is_ruled_out or "self_play" in merged({}, overrides)
    if given.self_play.enabled or (not is_ruled_out and try_out().is_zero_sum):
        return {"self_play.enabled": True, "self_play.sides": try_out().sides}
    return {}


def ppo_for_agents(
    spaces: Spaces, given: Config, own: Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[Config, str]:
    """Returns the config and the reason for it. `own` are the settings that are chosen so far."""
    agents, competes = len(spaces.env.agents), bool(own.get("self_play.enabled"))
    recipe = "selfplay-ppo" if competes else "agents-ppo"
    if competes and "model" not in own and _is_plain_board(spaces, given):
        own = {**own, **_FOR_BOARDS}
    reason = f"{recipe}, for {agents} agents {'in' if competes else 'without'} self-play"
    return load_for_agents(agents, recipe, own, overrides), reason


def load_for_agents(
    agents: int, recipe: str, own: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Config:
    """Loads a recipe with sizes near its own: whole games in a chunk, and chunks in a batch."""
    sizes: dict[str, int] = {}
    if agents:
        with suppress(TypeError, ValueError, AttributeError, ZeroDivisionError, InputError):
            sizes = _sizes(
                agents, recipe, merged({}, overrides)
            )  # The next line names a bad value.
    return load_config(recipe, {**own, **sizes, **overrides})


def _sizes(agents: int, recipe: str, asked: Mapping[str, Any]) -> dict[str, int]:
    algo, seats = asked.get("algo") or {}, (asked.get("actors") or {}).get("envs_per_actor")
    usual = load_config(recipe, {"env.id": "any", "algo": {k: algo[k] for k in {"name"} & {*algo}}})
    unroll, rules = algo.get("unroll_steps", usual.algo.unroll_steps), usual.algo
    splits = rules.minibatch_steps and not isinstance(rules, ReplayConfig)
    pieces = rules.batch_envs // rules.minibatch_envs if splits else 1
    near = agents * max(1, round(usual.actors.envs_per_actor / agents))
    if "batch_steps" in algo:
        columns = int(algo["batch_steps"]) // unroll
        seats = seats or _fitting_seats(agents, columns, near)
    else:
        seats = seats or near
        minibatch = int(algo.get("minibatch_steps") or 0) // unroll if splits else 0
        unit = math.lcm(seats * (1 + rules.is_synchronous), minibatch or pieces)
        columns = unit * max(1, round(rules.batch_envs / unit))
    sizes = {_SEATS: seats, "algo.batch_steps": unroll * columns}
    if splits:
        sizes["algo.minibatch_steps"] = unroll * columns // math.gcd(columns, pieces)
    return sizes


def _fitting_seats(agents: int, columns: int, near: int) -> int:
    """Returns a divisor of a batch's `columns` that is close to `near` and has few idle seats."""
    fitting = [x for x in range(agents, min(columns, 4 * near) + 1) if columns % x == 0]
    return min(fitting, key=lambda x: x % agents / x + abs(math.log2(x / near)) / 10, default=near)


def has_large_images(spaces: Spaces) -> bool:
    """A game's board is not one."""
    layouts = (layout_of(spaces, name, detect=True) for name in spaces.observations)
    return any(x.axes and min(x.encoder_shape[1:]) >= MIN_IMAGE_SIDE for x in layouts)


def _is_plain_board(spaces: Spaces, given: Config) -> bool:
    """Whether the one policy sees a small grid, and the settings leave its encoder open."""
    model = given.model
    if (
        spaces.policies
        or given.connectors.observations
        or model.parts
        or model.encoder.name != "auto"
    ):
        return False
    layouts = (layout_of(spaces, name, model.detect_layouts) for name in spaces.observations)
    sides = [side for x in layouts if x.axes for side in x.encoder_shape[1:]]
    return bool(sides) and all(side in _BOARD_SIDES for side in sides)
