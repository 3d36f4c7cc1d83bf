"""Recipes: the settings that `pronk train ENV_ID` chooses from what it observes.

It observes the spaces, the time limit, the cost of a step, whether the rewards are sparse and
whether episodes terminate. No choice depends on an environment's name, except that Atari games have
a recipe of their own.
"""

import json
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

from gymnasium.spaces import Box, Discrete

from pronk.config.agent_recipes import (
    has_large_images,
    in_whole_games,
    load_for_agents,
    ppo_for_agents,
    self_play_settings,
)
from pronk.config.algorithms import BUILT_IN, DEFAULT, algorithm_name
from pronk.config.image_recipes import CPU_RECIPES, for_images
from pronk.config.inspector import EnvInspector
from pronk.config.loading import load_config, merged, parse_config, presets
from pronk.config.observed import CONCURRENT_ENVS, SHORT_EPISODE_STEPS, Trial
from pronk.config.recipe_fitting import allows_replay, has_few_actors, load_sized
from pronk.config.run import Config
from pronk.config.saved import carried_over
from pronk.data.layouts import has_pixels
from pronk.data.spaces import MASK, MAX_TASKS, Spaces, has_bounded_actions
from pronk.errors import InputError, suggest

IMPALA_RECIPES = "discrete", "continuous", "pixels", "atari"
TRIAL_RECIPES = (
    *("general-ppo", "box-ppo", "general-sac", "general-r2d2"),
    *("slow-ppo", "slow-sac", "slow-dqn"),
    *("agents-ppo", "selfplay-ppo"),
)
"""The presets that a trial chooses among. Each name ends with that of its algorithm."""
RECIPES = *TRIAL_RECIPES, *CPU_RECIPES, *IMPALA_RECIPES

_SLOW_STEP_SECONDS = 0.005
_SAC_STEP_SECONDS = 0.002
"""From this cost of a step, the steps that SAC saves outweigh its extra updates."""
_UPDATE_SECONDS = 0.0025
"""About what an update of `general-sac` takes on one CPU."""
_FEW_STEPS = 200_000
_STEPS_FOR_SLOW_SAC = 50_000
"""In a shorter run, the larger critics of `slow-sac` are not worth their time."""
_PLATEAU_STEPS, _SLOW_PLATEAU_STEPS = 1_000_000, 50_000
_TABLE_ROWS, _TABLE_COLUMNS = range(3, 33), range(2, 17)
_FOR_SHORT_EPISODES = {
    "algo.gamma": 0.91,
    "algo.n_step": 1,
    "algo.gap_weight": 0.7,
    "algo.target_every_updates": 100,
}
"""Here values needn't travel far, so DQN's targets can be slower and less noisy."""
_ENTROPY_WITH_FALLS = (0, 0.01), (400_000, 0)
"""Without it, a policy that is punished for falling often learns to stand still for good."""
_NOVELTY = (0, 0.3), (100_000, 0.2), (500_000, 0.01)
_FOR_SPARSE_REWARDS = {"algo.trace_lambda": 0.98, "algo.entropy_weight": 0.02}
"""The reward comes long after its causes, and the first route to it is seldom the shortest."""


def recipe_config(
    env_id: str,
    overrides: Mapping[str, Any],
    inspector: EnvInspector,
    resumed: Config | None = None,
    initial: Config | None = None,
) -> tuple[Config, str]:
    """Returns the environment's recipe, and the reason for it in words.

    `resumed` is the config of the run that it continues, and `initial` that of the run which gives
    it its weights. The goal is the environment's `reward_threshold`, except for Atari games and
    several tasks.
    """
    own: dict[str, Any] = {"env.id": env_id}
    asked = merged({}, overrides)
    if resumed and resumed.self_play.enabled:
        own["self_play"] = resumed.self_play.model_dump(mode="json")
    elif _stops_at_win_rate(asked):
        own["self_play.enabled"] = True
    given = _without_algorithm(own, overrides)
    given = carried_over(resumed, given) if resumed else given
    registration = inspector.find(given.env.model_copy(update={"id": env_id}), [*presets()])
    if registration.is_atari:
        if resumed and resumed.algo.name != DEFAULT:
            own["env.atari.frame_size"] = resumed.env.atari.frame_size
            return _as_resumed(resumed, {**own, **overrides}), "that of the run"
        return for_images("atari", given, own, overrides, inspector, resumed or initial)
    own["stop.return_mean"] = None if given.env.tasks else registration.reward_threshold
    if not asked.get("stop"):
        own["stop.plateau_steps"] = resumed.stop.plateau_steps if resumed else _PLATEAU_STEPS

    spaces = inspector.spaces(given.env).parts()
    agents = len(spaces.env.agents)
    overrides = in_whole_games(agents, given, overrides)
    if resumed and resumed.algo.name != DEFAULT:
        return _as_resumed(resumed, {**own, **overrides}), "that of the run"
    algo = asked.get("algo")
    named = algorithm_name(algo) if isinstance(algo, dict) and "name" in algo else None
    is_pixels = has_pixels(spaces, given.model.detect_layouts)
    if agents:
        is_pixels = has_large_images(spaces)
    if initial and not is_pixels:  # Its weights suit only its own network and kind of algorithm.
        own["model"], named = initial.model.model_dump(mode="json"), named or initial.algo.name
    try_out = cache(lambda: inspector.trial(given.env) or Trial(0.0, 0.0, is_sparse=False))
    if agents and not resumed:
        own |= self_play_settings(given, overrides, try_out)
    if is_pixels and not agents:
        return for_images("pixels", given, own, overrides, inspector, resumed or initial)
    if is_pixels:
        return load_for_agents(agents, "pixels", own, overrides), "pixels, for images"
    kind, error = "continuous" if _has_box_actions(spaces) else "discrete", None
    if agents and not resumed and (named == "ppo" if named else has_few_actors(given)):
        try:
            return ppo_for_agents(spaces, given, own, overrides)
        except InputError as found:  # Some setting may be one that only IMPALA has.
            error = found
    elif not resumed and named in ("sac", "dqn", "r2d2", *((None, "ppo") * (not agents))):
        trial = try_out()
        budget = _step_budget(given, trial) if named == "sac" else None
        if budget:
            seconds = _SLOW_STEP_SECONDS if budget >= _STEPS_FOR_SLOW_SAC else _UPDATE_SECONDS
            trial = trial._replace(cpu_seconds=max(trial.cpu_seconds, seconds))
        if recipe := _choose(given, spaces, trial, named):
            fitted = _for_environment(recipe, spaces, trial, registration.time_limit)
            if recipe.startswith("slow") and "stop.plateau_steps" in own:
                fitted["stop.plateau_steps"] = _SLOW_PLATEAU_STEPS
            is_raw = not (initial or given.connectors.observations)
            if recipe == "slow-dqn" and is_raw and _is_small_table(spaces):
                fitted["model.encoder"] = "rows"
            if agents:
                fitted["actors.envs_per_actor"] = agents * math.ceil(CONCURRENT_ENVS / agents)
            try:
                config = load_sized(recipe, own | fitted, overrides)
                return config, _reason(recipe, trial, budget)
            except InputError as found:  # Some setting may be one that only IMPALA has.
                error = found
    try:
        return load_for_agents(agents, kind, own, overrides), f"{kind}, for the settings given"
    except InputError as found:
        raise error or found from None


def check_without_environment(env_id: str, overrides: Mapping[str, Any]) -> None:
    """Raises for the overrides that would be wrong whichever recipe the environment got."""
    asked = merged({}, overrides)
    own = {"env.id": env_id, "self_play.enabled": _stops_at_win_rate(asked)}
    _without_algorithm(own, overrides)
    if isinstance(algo := asked.get("algo"), dict) and algorithm_name(algo) in BUILT_IN:
        known = {key for kind in BUILT_IN.values() for key in kind.model_fields}
        if key := min({*map(str, algo)} - known, default=None):
            names = [f"algo.{name}" for name in known]
            raise InputError(f"unknown config key 'algo.{key}'{suggest(f'algo.{key}', names)}")


def _without_algorithm(own: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    sections = {key: x for key, x in overrides.items() if key.partition(".")[0] != "algo"}
    # Without the algorithm's settings, the others are valid only with room for any chunk.
    roomy = {"actors.envs_per_actor": MAX_TASKS, "algo.max_lag": 2**17}
    return parse_config("", own["env.id"], {**own, **roomy, **sections})


def _stops_at_win_rate(asked: Mapping[str, Any]) -> bool:
    stop = asked.get("stop")
    return isinstance(stop, dict) and stop.get("win_rate") not in (None, "off", False)


def _as_resumed(resumed: Config, overrides: Mapping[str, Any]) -> Config:
    """A new trial could lead to another recipe, so a run keeps the one that it has."""
    kept = resumed.model_dump(mode="json", include={"connectors", "algo", "model"})
    kept["actors"] = {"envs_per_actor": resumed.actors.envs_per_actor}
    kept["learner"] = {"publish_precision": resumed.learner.publish_precision}
    kept["stop"] = {"steps": load_config("discrete", {"env.id": "any"}).stop.steps}
    return parse_config(json.dumps(kept), "the run's recipe", overrides)


def _step_budget(given: Config, trial: Trial) -> int | None:
    """Returns `stop.steps` if it is so low that steps count as expensive, whatever their time."""
    steps = given.stop.steps
    return steps if steps and steps <= _FEW_STEPS and not trial.is_sparse else None


def _choose(given: Config, spaces: Spaces, trial: Trial, named: str | None) -> str | None:
    """Returns the preset, or None if IMPALA's suits the settings that are `given`."""
    speed = "slow" if trial.cost >= _SLOW_STEP_SECONDS else "general"
    ppo = "box-ppo" if speed == "general" and _has_box_actions(spaces) else f"{speed}-ppo"
    if named:
        recipe = {"ppo": ppo, "r2d2": "general-r2d2"}.get(named, f"{speed}-{named}")
        return recipe if recipe in RECIPES else None
    suits_ppo = has_few_actors(given)
    if allows_replay(given):
        needs_sac = trial.is_sparse or trial.cost >= _SAC_STEP_SECONDS or not suits_ppo
        if needs_sac and has_bounded_actions(spaces):
            return f"{speed}-sac"
        if speed == "slow" and [type(x) for x in spaces.actions.values()] == [Discrete]:
            return "slow-dqn"
    return ppo if suits_ppo else None


def _has_box_actions(spaces: Spaces) -> bool:
    return any(isinstance(x, Box) for x in spaces.actions.values())


def _is_small_table(spaces: Spaces) -> bool:
    """Whether the observation looks like a few entities, each with a row of floats."""
    match [x for name, x in spaces.observations.items() if name != MASK]:
        case [Box(shape=(rows, columns)) as box] if box.low.dtype.kind == "f":
            return rows in _TABLE_ROWS and columns in _TABLE_COLUMNS
    return False


def _for_environment(
    recipe: str, spaces: Spaces, trial: Trial, time_limit: int | None
) -> dict[str, Any]:
    """Returns the settings that depend on what was observed."""
    algorithm, settings = recipe.partition("-")[2], dict[str, Any]()
    if algorithm == "ppo":
        # A horizon that is much shorter than an episode hides the cost of dawdling until its end.
        if time_limit and (trial.is_sparse or not _has_box_actions(spaces)):
            settings["algo.gamma"] = round(1 - 1 / min(max(time_limit, 100), 1000), 4)
        elif trial.terminates:  # A fall has early causes. Otherwise a long horizon only adds noise.
            settings["algo.gamma"] = 0.995
        if trial.is_sparse:
            settings["algo.novelty_weight"] = _NOVELTY
            settings |= _FOR_SPARSE_REWARDS if recipe == "general-ppo" else {}
        if _has_box_actions(spaces):
            may_stand_still = recipe == "box-ppo" and trial.terminates and not trial.is_sparse
            settings["algo.entropy_weight"] = _ENTROPY_WITH_FALLS if may_stand_still else 0
        return settings

    # Learning action values takes longer, and is less stable, the longer the horizon is.
    longest = 50 if recipe == "slow-sac" and not (trial.terminates or trial.is_sparse) else 100
    if time_limit or recipe == "slow-sac":
        horizon = min(max((time_limit or math.inf) / 4, 20), longest)
        settings["algo.gamma"] = round(1 - 1 / horizon, 4)
    is_short = time_limit <= SHORT_EPISODE_STEPS if time_limit else trial.is_short
    if algorithm == "dqn" and is_short and not trial.is_sparse:
        settings |= _FOR_SHORT_EPISODES
    if relabels := trial.is_sparse and trial.can_relabel:
        settings |= {"algo.hindsight": True, "algo.unroll_steps": 64, "connectors.batch": []}
    elif trial.is_sparse and algorithm == "sac":
        settings["algo.noise_hold_steps"] = 32
    if recipe == "general-sac":  # The learner gets about as much CPU time as the environments.
        updates = min(max(trial.cost / _UPDATE_SECONDS, 1 / 8 if relabels else 1 / 16), 1)
        settings["algo.replay_ratio"] = 128 * 2.0 ** round(math.log2(updates))
    elif trial.cpu_seconds < trial.cost:
        settings["actors.envs_per_actor"] = CONCURRENT_ENVS
    return settings


def _reason(recipe: str, trial: Trial, budget: int | None) -> str:
    milliseconds = float(f"{1000 * trial.step_seconds:.2g}")
    cost = f"steps of {milliseconds:g} ms" if milliseconds else "its spaces"
    cost += f" and a limit of {budget:,} steps" if budget else ""
    return f"{recipe}, for {cost}{' and sparse rewards' * trial.is_sparse}"
