"""The recipes for Atari games and other environments with images.

A CPU makes few steps, so it replays each of them to a small network. A GPU gets IMPALA.
"""

from collections.abc import Mapping
from typing import Any

from gymnasium.spaces import Discrete

from pronk.config.agent_recipes import has_large_images
from pronk.config.algo import ReplayConfig
from pronk.config.inspector import EnvInspector
from pronk.config.loading import load_config
from pronk.config.recipe_fitting import allows_replay, load_sized
from pronk.config.run import Config
from pronk.data.chunk import observation_layout
from pronk.errors import InputError

CPU_RECIPES = "pixels-cpu", "atari-cpu"

_SUBJECTS = {"pixels": "images", "atari": "an Atari game"}
_MOST_ACTORS = 2
"""More would only wait for a learner that replays on a CPU."""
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
        wants_replay = _suits_replay(given) and not _has_gpu(given, inspector)
    if wants_replay and (config := _with_replay(f"{recipe}-cpu", own, overrides, inspector)):
        return config, f"{recipe}-cpu, for {_SUBJECTS[recipe]} on a CPU"
    return load_config(recipe, {**own, **overrides}), f"{recipe}, for {_SUBJECTS[recipe]}"


def _suits_replay(given: Config) -> bool:
    has_few_actors = given.actors.count is None or 0 < given.actors.count <= _MOST_ACTORS
    return has_few_actors and allows_replay(given)


def _has_gpu(given: Config, inspector: EnvInspector) -> bool:
    device = given.learner.device
    return inspector.has_gpu() if device == "auto" else device != "cpu"


def _with_replay(
    recipe: str, own: Mapping[str, Any], overrides: Mapping[str, Any], inspector: EnvInspector
) -> Config | None:
    """Returns None if the settings or the spaces are not those of DQN."""
    try:
        config = load_sized(recipe, {**own}, overrides)
    except InputError:  # Some setting may be one that only IMPALA has.
        return None
    if config.algo.name != "dqn":
        return None
    spaces, algo = inspector.connected_spaces(config), config.algo
    if [type(x) for x in spaces.actions.values()] != [Discrete] or not has_large_images(spaces):
        return None
    assert isinstance(algo, ReplayConfig)
    unroll_bytes = sum(x.nbytes for x in observation_layout(spaces, algo.unroll_steps, 1).values())
    fitting = max(_REPLAY_BYTES // unroll_bytes * algo.unroll_steps, algo.replay_start_steps)
    steps = min(algo.replay_steps, fitting)
    return load_sized(recipe, {**own, "algo.replay_steps": steps}, overrides)
