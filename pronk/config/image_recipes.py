"""The recipes for Atari games and other environments with images.

A CPU makes few steps, so it replays each of them to a small network. A GPU gets IMPALA.
"""

from collections.abc import Mapping
from typing import Any

from gymnasium.spaces import Discrete

from pronk.config.agent_recipes import has_large_images
from pronk.config.algo import ReplayConfig
from pronk.config.algorithms import algorithm_name
from pronk.config.inspector import EnvInspector
from pronk.config.loading import load_config, merged
from pronk.config.recipe_fitting import allows_replay, has_few_actors, load_sized
from pronk.config.run import Config
from pronk.data.chunk import observation_layout
from pronk.data.spaces import Spaces
from pronk.errors import InputError

CPU_RECIPES = "pixels-cpu", "atari-cpu"

_SUBJECTS = {"pixels": "images", "atari": "an Atari game"}
_REPLAY_BYTES = 2**31


def for_images(
    recipe: str,
    given: Config,
    own: Mapping[str, Any],
    overrides: Mapping[str, Any],
    inspector: EnvInspector,
    earlier: Config | None,
) -> tuple[Config, str]:
    """Returns the config of `recipe` or of its version for a CPU, and the reason for it.

    `earlier` is the config of the run whose weights this one starts from.
    """
    if earlier:
        wants_replay = (earlier.algo.name, earlier.model.encoder.name) == ("dqn", "compact")
    else:
        wants_replay = _suits_replay(given, overrides) and not _has_gpu(given, inspector)
    for_cpu, error = f"{recipe}-cpu", None
    if wants_replay and _named_algorithm(overrides) == "dqn":
        try:
            config = load_sized(for_cpu, {**own}, overrides)
        except InputError as found:  # Some setting may be one that only IMPALA has.
            error = found
        else:
            if steps := _replay_steps(config, inspector.connected_spaces(config)):
                config = load_sized(for_cpu, {**own, "algo.replay_steps": steps}, overrides)
                return config, f"{for_cpu}, for {_SUBJECTS[recipe]} on a CPU"
    try:
        return load_config(recipe, {**own, **overrides}), f"{recipe}, for {_SUBJECTS[recipe]}"
    except InputError as found:
        raise error or found from None


def _suits_replay(given: Config, overrides: Mapping[str, Any]) -> bool:
    """An encoder of the user's choice may need larger frames, and be too slow to replay to."""
    chooses_encoder = {"encoder", "convolutions"} & {*(merged({}, overrides).get("model") or ())}
    is_compact = given.model.encoder.name == "compact" or not chooses_encoder
    return is_compact and has_few_actors(given) and allows_replay(given)


def _has_gpu(given: Config, inspector: EnvInspector) -> bool:
    device = given.learner.device
    return inspector.has_gpu() if device == "auto" else device != "cpu"


def _named_algorithm(overrides: Mapping[str, Any]) -> str:
    algo = merged({"algo": {"name": "dqn"}}, overrides)["algo"]
    return algorithm_name(algo)


def _replay_steps(config: Config, spaces: Spaces) -> int | None:
    """Returns the size of the replay buffer, or None if the spaces don't suit the recipe."""
    if [type(x) for x in spaces.actions.values()] != [Discrete] or not has_large_images(spaces):
        return None
    algo = config.algo
    assert isinstance(algo, ReplayConfig)
    unroll_bytes = sum(x.nbytes for x in observation_layout(spaces, algo.unroll_steps, 1).values())
    fitting = _REPLAY_BYTES // unroll_bytes * algo.unroll_steps
    return min(algo.replay_steps, fitting) if fitting >= algo.replay_start_steps else None
