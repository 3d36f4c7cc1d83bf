"""Plays a saved policy or a user's function, and writes the episodes for `pronk record`."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from pronk.acting.evaluation import Rules, require_same_spaces
from pronk.config.env import EnvConfig
from pronk.config.importing import find
from pronk.config.layers import merged
from pronk.config.loading import load_config, parse_config
from pronk.config.run import Config
from pronk.data.nesting import ObservationReader, Parts
from pronk.data.seeds import Purpose, derive_seeds, seed_global_generators
from pronk.data.spaces import MASK, EnvSpaces, leaves
from pronk.data.values import as_array, as_rewards, part_at
from pronk.datasets.episodes import LoggedEpisode, check_legal, checked, checked_rewards
from pronk.datasets.minari_files import MinariWriter
from pronk.envs.checks.calls import Calls
from pronk.envs.info import as_info
from pronk.envs.lookup import find_env
from pronk.envs.making import make_envs
from pronk.errors import InputError
from pronk.host.files import replacing
from pronk.policy import Policy, load_policy
from pronk.runs.directory import RunDirectory
from pronk.runs.resolving import identify
from pronk.wire.spaces import decode_spaces, encode_spaces

Act = Callable[[Any, dict[str, Any], float | None], Any]
"""Maps an observation, its `info` and the reward before it to an action. An episode's first
observation has None for that reward."""


class Recorded(NamedTuple):
    episodes: int
    steps: int
    return_mean: float


def config_to_record(what: str, overrides: Mapping[str, Any]) -> Config:
    """Returns a config whose `env` is that of WHAT. For a run, it is the one that it trained on."""
    source = identify(what)
    if source.kind == "preset or file":
        return load_config(source.name, overrides)
    env = {"id": source.name}
    if source.kind == "run":
        env = RunDirectory(source.name).config_document()["env"]
    return parse_config("", what, merged({"env": env}, overrides))


def load_player(name: str, checkpoint: str) -> Policy | Callable[..., Any]:
    """Returns the policy of a run, or the function `module:name`."""
    is_function = ":" in name and "://" not in name and not Path(name).exists()
    return find("--policy", name) if is_function else load_policy(name, checkpoint)


def record(
    config: EnvConfig,
    player: Policy | Callable[..., Any],
    output: Path,
    rules: Rules,
    most_steps: float = math.inf,
    calls: Calls | None = None,
) -> Recorded:
    """Writes `rules.episodes` episodes, or fewer if they have `most_steps` steps in all.

    After an error nothing is written.
    """
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} already exists, and is not an empty folder")
    output.parent.mkdir(parents=True, exist_ok=True)
    calls = calls or Calls()
    seed_global_generators(rules.seed, Purpose.RECORDING, on_gpus=False)
    returns: list[float] = []
    steps = 0
    with _single_env(config, calls) as (env, spaces), replacing(output) as draft:
        act = _acting(player, spaces, rules)
        # Saved spaces are Gymnasium's own, which Minari knows, and never a user's subclass.
        stored = decode_spaces(encode_spaces(spaces.parts())).env
        name = player.config.algo.name if isinstance(player, Policy) else "a function"
        writer = MinariWriter(draft, stored, _spec(config), name)
        while len(returns) < rules.episodes and steps < most_steps:
            seed = derive_seeds(rules.seed, Purpose.RECORDING, len(returns)).item()
            episode = _play(env, spaces, act, seed, rules.max_episode_steps, calls, len(returns))
            writer.add(episode, seed)
            returns.append(math.fsum(episode.rewards))
            steps += len(episode.rewards)
    return Recorded(len(returns), steps, fmean(returns))


@contextmanager
def _single_env(
    config: EnvConfig, calls: Calls
) -> Iterator[tuple[gymnasium.Env[Any, Any], EnvSpaces]]:
    """Yields the environment itself, since a batch of them drops terminal observations."""
    made: list[Any] = []

    def keep(env: Any) -> Any:
        made.append(env)
        return env

    alone = config.model_copy(update={"concurrent": False})
    with closing(make_envs(alone, 1, calls=calls, each=keep, is_trained=True)) as envs:
        if len(made) != 1 or not isinstance(made[0], gymnasium.Env):
            raise InputError(
                "pronk record needs a single Gymnasium environment, and not several tasks or "
                "agents, a vector environment, or an Atari game from pixels"
            )
        envs.reset(np.zeros(1, np.int64))  # The spaces are complete only after a reset.
        yield made[0], envs.spaces


def _acting(player: Policy | Callable[..., Any], spaces: EnvSpaces, rules: Rules) -> Act:
    if not isinstance(player, Policy):
        return lambda observation, info, reward: player(observation, info)
    require_same_spaces(player.spaces, spaces)
    player.seed(rules.seed)
    state = None

    def act(observation: Any, info: dict[str, Any], reward: float | None) -> Any:
        nonlocal state
        mask = info[MASK] if spaces.info_mask else None
        given = observation, state, reward is None, rules.deterministic
        action, state = player.predict(*given, reward=reward or 0.0, action_mask=mask)
        return action

    return act


def _play(
    env: gymnasium.Env[Any, Any],
    spaces: EnvSpaces,
    act: Act,
    seed: int,
    most_steps: float,
    calls: Calls,
    number: int,
) -> LoggedEpisode:
    reader = ObservationReader(spaces)
    action_parts = leaves(spaces.action, "action")
    seen: list[Parts] = []
    taken: list[Parts] = []
    rewards: list[float] = []

    def see(observation: Any, info: Any) -> None:
        calls.end()
        seen.append(reader.zeros(1))
        reader.write(seen[-1], 0, observation, as_info(info))

    calls.begin("reset")
    observation, info = env.reset(seed=seed)
    see(observation, info)
    for step in count(1):
        action = act(observation, as_info(info), rewards[-1] if rewards else None)
        # These are copies, since the environment may change the action that it is given.
        parts = {name: part_at(action, path) for name, (path, _) in action_parts.items()}
        taken.append({name: as_array(name, x)[None].copy() for name, x in parts.items()})
        calls.begin("step")
        observation, reward, terminated, truncated, info = env.step(action)
        see(observation, info)
        rewards.append(float(as_rewards(reward, 1)[0]))
        if terminated or truncated or step >= most_steps:
            break

    place = partial("step {1} of episode {0}".format, number)
    observations = {
        name: checked(name, _joined(seen, name), leaf, place, is_action=False)
        for name, leaf in spaces.parts().observations.items()
    }
    actions = {
        name: checked(name, _joined(taken, name), leaf, place, is_action=True)
        for name, (_, leaf) in action_parts.items()
    }
    checked_rewards(rewards, place)
    check_legal(spaces, observations, actions, place)
    return LoggedEpisode(observations, actions, np.array(rewards), bool(terminated))


def _joined(steps: list[Parts], name: str) -> Any:
    return as_array(name, [step[name][0] for step in steps])


def _spec(config: EnvConfig) -> EnvSpec | None:
    """Returns what lets Minari make the environment again, if its id and arguments are enough."""
    found = find_env(config.id)
    if not (isinstance(found, EnvSpec) and isinstance(found.entry_point, str)):
        return None
    if config.wrappers or config.secrets or config.attributes or config.ignore_parts:
        return None
    return replace(found, kwargs={**found.kwargs, **config.kwargs})
