"""Applies the rules to an environment, for a new run or for one that is resumed."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from pronk.algorithms.sac_config import SacConfig
from pronk.config.algo import ReplayConfig
from pronk.config.algorithms import BUILT_IN, family_of
from pronk.config.layers import Layer, combined, merged, nested
from pronk.config.loading import (
    build_config,
    for_algorithm,
    named_algorithm,
    override_layer,
    preset_layers,
    presets,
)
from pronk.config.resuming import kept_settings
from pronk.config.run import Config
from pronk.errors import InputError, suggest
from pronk.recipes.facts import Facts
from pronk.recipes.observing import EnvInspector, observe
from pronk.recipes.plan import Planner, Resources
from pronk.recipes.rules import (
    PRESET_RULES,
    SETTING_RULES,
    STOP_RULES,
    Case,
    Rule,
    needs_memory,
    stacks_frames,
)

_RECIPE_SETTINGS: Any = {
    "env": {"atari": {"frame_size"}, "concurrent": True, "policies": True},
    "connectors": True,
    "algo": True,
    "model": True,
    "actors": {"envs_per_actor", "stagger_episodes"},
    "learner": {"publish_precision"},
    "self_play": True,
}
"""What rules and the plan may have chosen for a run, apart from when it stops."""
_MEMORY_SETTINGS = "model.core", "model.encoder", "model.parts", "connectors.observations"


class Choice(NamedTuple):
    layers: list[Layer]
    reason: str = ""
    """The preset that the rules chose, and why."""
    facts: Facts | None = None


def choose(
    env_id: str,
    overrides: Mapping[str, Any],
    inspector: EnvInspector,
    resources: Resources,
    initial: Config | None = None,
) -> Choice:
    """Chooses a new run's settings. `initial` is that of the run that its weights are from."""
    user = _user_layers(env_id, overrides)
    given = _without_algorithm(user)
    registration = inspector.find(given.env, [*presets()])
    facts = observe(given, registration, inspector)

    if initial and isinstance(initial.algo, ReplayConfig) and not named_algorithm(user):
        algorithm = nested({"algo.name": initial.algo.name})
        user.insert(0, Layer("rule", "the weights of init.run_dir are this algorithm's", algorithm))
    case = _case(facts, given, user, resources, initial)
    rule = next(rule for rule in PRESET_RULES if rule.when(case))
    case = case._replace(preset=rule.set["preset"])
    preset = preset_layers(case.preset, named_algorithm(user))
    layers = [*preset, *_applied(SETTING_RULES, case), *_for_weights(initial, case), *user]

    try:
        planner = Planner(layers, env_id, inspector.spaces)
    except InputError as error:
        if "algo." not in str(error) or named_algorithm(user):
            raise
        note = f"{env_id} gets the recipe {case.preset}, and algo.name selects another algorithm"
        raise InputError(f"{error} ({note})") from None
    planner.round_to_whole_games()
    planner.fit_recipe(_unchanged(preset, user), case.preset)
    reason = f"{case.preset}, because {rule.why}"
    if needs_memory(case):
        reason += "; its policy has memory, because the observation hides state"
    elif stacks_frames(case):
        reason += "; its policy has memory, since it sees the last frames"
    return Choice(planner.layers, reason, facts)


def as_resumed(
    env_id: str, overrides: Mapping[str, Any], inspector: EnvInspector, saved: Config
) -> Choice:
    """Gives the run what it was given before, since a new trial might lead to another recipe."""
    user = _user_layers(env_id, overrides)
    given = _without_algorithm([_run_layer(saved, {"self_play"}), *user])
    registration = inspector.find(given.env, [*presets()])
    has_stop = bool(combined(user).get("stop"))
    case = Case(
        Facts(**asdict(registration)),
        has_tasks=bool(given.env.tasks),
        has_stop=has_stop,
        is_offline=saved.is_offline,
    )

    layers = [Layer("preset", "discrete", {"stop": combined(preset_layers("discrete"))["stop"]})]
    layers += _applied(STOP_RULES, case)
    layers += for_algorithm([_run_layer(saved, _RECIPE_SETTINGS)], named_algorithm(user))
    if any(x.sets("algo.replay_ratio") for x in user) and isinstance(saved.algo, ReplayConfig):
        layers.append(Layer("rule", "a ratio was given", nested({"algo.min_replay_ratio": None})))
    if saved.is_offline:
        layers.append(_run_layer(saved, {"stop": {"steps"}}))
    if not has_stop:
        layers.append(_run_layer(saved, {"stop": {"plateau_steps"}}))
    if ":" in saved.algo.name or named_algorithm(user) in (None, saved.algo.name):
        layers.append(kept_settings(saved, user))
    planner = Planner([*layers, *user], env_id, inspector.spaces)
    planner.round_to_whole_games()
    return Choice(planner.layers, "that of the run")


def check_without_environment(env_id: str, overrides: Mapping[str, Any]) -> Config:
    """Raises for overrides that no recipe would take, and returns those outside `algo`."""
    user = _user_layers(env_id, overrides)
    given = _without_algorithm(user)
    algo = combined(user).get("algo")
    if isinstance(algo, dict) and ":" not in str(algo.get("name")):
        known = {f"algo.{key}" for kind in BUILT_IN.values() for key in kind.model_fields}
        for key in (f"algo.{name}" for name in algo):
            if key not in known:
                raise InputError(f"unknown config key {key!r}{suggest(key, known)}")
    return given


def _user_layers(env_id: str, overrides: Mapping[str, Any]) -> list[Layer]:
    layers = [override_layer({"env.id": env_id}), override_layer(overrides)]
    stop = combined(layers).get("stop")
    if isinstance(stop, dict) and stop.get("win_rate") not in (None, "off", False):
        self_play = nested({"self_play.enabled": True})
        layers.insert(0, Layer("rule", "stop.win_rate needs opponents", self_play))
    return layers


def _without_algorithm(layers: list[Layer]) -> Config:
    """Validates the settings whose meaning is the same in every recipe."""
    everything = Layer("override", "", {**combined(layers), "algo": {}})
    return build_config([everything], "the settings", is_draft=True)


def _case(
    facts: Facts, given: Config, user: list[Layer], resources: Resources, initial: Config | None
) -> Case:
    def is_set(key: str) -> bool:
        return any(layer.sets(key) for layer in user)

    changes_actions = any(":" in connector.name for connector in given.connectors.actions)
    allows_replay = given.model.core.name == "none" and not (changes_actions or given.env.tasks)
    if given.constraints and given.dataset.path:  # Logged steps have no costs to replay.
        allows_replay = False

    algorithm = named_algorithm(user)
    if initial:  # Its weights suit only its own network and kind of algorithm.
        may_replay_images = (initial.algo.name, initial.model.encoder.name) == ("dqn", "compact")
        algorithm = algorithm or family_of(initial.algo.name)
    else:
        # An encoder of the user's choice may need larger frames, and be too slow to replay to.
        has_encoder = is_set("model.encoder") or is_set("model.convolutions")
        is_compact = given.model.encoder.name == "compact" or not has_encoder
        suits_replay = facts.has_images and is_compact and allows_replay
        may_replay_images = suits_replay and not resources.learns_on_gpu(given)

    shapes_inputs = given.connectors.observations or given.model.parts or given.model.convolutions
    wants_self_play = given.self_play.enabled if is_set("self_play") else None
    if given.reproducible or given.stop.return_mean is not None:  # Self-play allows neither.
        wants_self_play = given.self_play.enabled
    return Case(
        facts,
        algorithm,
        allows_replay=allows_replay,
        may_replay_images=may_replay_images,
        may_choose_encoder=not (initial or shapes_inputs or given.model.encoder.name != "auto"),
        may_add_memory=not (initial or given.dataset.path or any(map(is_set, _MEMORY_SETTINGS))),
        has_expensive_steps=given.env.expensive_steps,
        allows_threads=given.env.concurrent is not False,
        has_policies=is_set("env.policies"),
        may_choose_policies=not (initial or is_set("env.policies") or given.env.frozen_policies),
        wants_self_play=wants_self_play,
        has_tasks=bool(given.env.tasks),
        has_dataset=bool(given.dataset.path),
        is_offline=given.is_offline or named_algorithm(user) == "bc",
        has_replay_ratio=is_set("algo.replay_ratio"),
        has_stop=bool(combined(user).get("stop")),
    )


def _applied(rules: Iterable[Rule], case: Case) -> list[Layer]:
    return [Layer("rule", x.why, nested(x.settings(case))) for x in rules if x.when(case)]


def _for_weights(initial: Config | None, case: Case) -> list[Layer]:
    if initial is None:
        return []
    settings = {"model": initial.model.model_dump(mode="json")}
    if case.facts.steps_to_remember or initial.connectors.observations:
        settings["connectors"] = initial.connectors.model_dump(
            mode="json", include={"observations"}
        )
    if isinstance(initial.algo, SacConfig) and case.preset.endswith("-sac"):
        settings["algo"] = {"shared_encoder": initial.algo.shared_encoder}
    if case.facts.agents and not case.has_policies:
        sharing = initial.env.model_dump(mode="json", include={"policies", "policy_per_role"})
        settings["env"] = sharing
    if case.facts.is_atari:
        settings = merged(settings, {"env.atari.frame_size": initial.env.atari.frame_size})
    return [Layer("rule", "the weights of init.run_dir fit only their own network", settings)]


def _unchanged(preset: list[Layer], user: list[Layer]) -> Config:
    """Returns the preset's own config, for the algorithm that the user may have named."""
    settings = {"env.id": "any", "dataset.path": "any"}
    if named_algorithm(user):
        settings["algo.name"] = combined(user)["algo"]["name"]
    return build_config([*preset, override_layer(settings)], "the preset", is_draft=True)


def _run_layer(saved: Config, keys: Any) -> Layer:
    return Layer("run", "", saved.model_dump(mode="json", include=keys))
