"""Plays a saved policy in the caller's process, for `pronk.evaluate` and `pronk eval`."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pronk.acting.evaluation import Evaluation, Rules, describe_cuts
from pronk.acting.team import Team
from pronk.config.bounds import check_overrides
from pronk.config.callables import callers_objects
from pronk.config.env import EnvConfig
from pronk.config.self_play import is_scripted
from pronk.data.seats import returns_by_group
from pronk.data.seeds import GlobalStreams, Purpose, seed_global_generators
from pronk.data.spaces import Array
from pronk.envs.checks.calls import Calls, refusing_silent_exit
from pronk.envs.episodes import Episode
from pronk.envs.lookup import atari_game, atari_settings, find_env, game_variant
from pronk.envs.making import AnyEnvs, make_envs
from pronk.envs.vector.tasks import task_of_each
from pronk.errors import InputError, RunError
from pronk.host.resources import usable_cpus
from pronk.policy import Policy, load_policy
from pronk.runs.records import Report
from pronk.runs.summary import SUCCESS_RATE, WIN_RATE, mean_info, of_task

log = logging.getLogger(__name__)

SELF = "self"
"""The opponent that means none: the policy plays every side."""

Opponents = Mapping[str, Policy | None]
"""Opponents by name. A scripted one has None in place of a policy."""


def evaluate(
    run_dir: str | os.PathLike[str],
    env: str | Callable[..., Any] | None = None,
    episodes: int = 10,
    *,
    overrides: Mapping[str, Any] | None = None,
    checkpoint: str = "newest",
    deterministic: bool = False,
    seed: int = 0,
    first_env_index: int = 0,
    opponent: str | os.PathLike[str] | Callable[..., Any] | None = None,
) -> Report:
    """Plays new episodes, and returns `return_mean`, `return_std`, `returns` and more.

    Args:
        run_dir: a folder or a URL.
        env: an environment's id, class or function. By default, the run's own.
        episodes: how many to play. With several tasks, it is rounded up to give each as many.
        overrides: changes to the `env` section, or the user's own classes again, by dotted key.
        checkpoint: `newest`, `best` or a checkpoint's name.
        deterministic: take the most likely action instead of sampling.
        seed: the seed of the environments and of the sampled actions.
        first_env_index: the first `env_index` for a factory with that parameter.
        opponent: with several agents, who plays the other sides: a run directory, `random`, a
            `function(observation, info)` or `self`. By default, a self-play run's fixed opponents.

    Raises:
        InputError: an argument, the environment or the run directory is at fault.
    """
    for name, value, least in (("episodes", episodes, 1), ("seed", seed, 0)):
        if not hasattr(value, "__index__") or value < least:
            raise InputError(f"{name} should be a whole number of at least {least}, not {value!r}")
    check_overrides(overrides)
    changes = {**(overrides or {}), **({} if env is None else {"env.id": env})}
    # The environment may change the working directory.
    with callers_objects() as objects, chdir(Path.cwd()), refusing_silent_exit():
        policy = load_policy(run_dir, checkpoint, changes)
        names = [os.fspath(objects.named(opponent, "self_play.opponents"))] if opponent else None
        rules = Rules(episodes, seed, deterministic, policy.config.evaluation.max_episode_steps)
        with evaluating(policy, rules, load_opponents(policy, names), first_env_index) as found:
            report = Report(found)
    if found["cut_episodes"]:
        cuts = found["cut_episodes"], found["episodes"], found["max_episode_steps"]
        log.warning("%s", describe_cuts(*cuts))
    return report


@contextmanager
def evaluating(
    policy: Policy,
    rules: Rules,
    opponents: Opponents,
    first_index: int = 0,
    calls: Calls | None = None,
) -> Iterator[dict[str, Any]]:
    """Yields the report before closing the environments, so that a hung `close` can't lose it."""
    copies = policy.config.evaluation_envs(rules.episodes)
    seats = _seats(policy, copies)
    with GlobalStreams().active():
        seed_global_generators(rules.seed, Purpose.EVALUATION, on_gpus=False)
        config = policy.config.evaluation_env
        envs = make_envs(config, seats, usable_cpus(), first_index, calls, is_trained=True)
        with closing(envs):
            episodes = begin_evaluation(policy, envs, copies, rules, opponents).finish()
            yield _make_report(policy, episodes, rules)


def begin_evaluation(
    policy: Policy, envs: AnyEnvs, copies: int, rules: Rules, opponents: Opponents
) -> Evaluation:
    """Seats the policy and its opponents in `envs`, which has that many environments or games."""
    seats = _seats(policy, copies)
    teams = {name: _team(other, seats) if other else None for name, other in opponents.items()}
    return Evaluation(policy.config, _team(policy, seats), envs, rules, teams)


def load_opponents(policy: Policy, names: Sequence[str] | None) -> Opponents:
    """Loads the named opponents, or else the fixed ones of a self-play run."""
    if not names:
        rules = policy.config.self_play
        return {name: policy.saved_opponent(name) for name in rules.opponents if rules.enabled}
    if len(policy.agents) < 2:
        raise InputError("an opponent needs a run with two or more agents")
    return {name: None if is_scripted(name) else _load(name) for name in names if name != SELF}


def _seats(policy: Policy, copies: int) -> int:
    return copies * (len(policy.agents) or 1)


def _team(policy: Policy, seats: int) -> Team:
    return Team([x.inference.player() for x in policy.each_policy()], policy.spaces, seats)


def _load(name: str) -> Policy:
    try:
        return load_policy(name)
    except InputError as error:
        raise InputError(
            f"the opponent {name} is not `{SELF}`, `random`, a module:function or a run that can "
            f"be loaded: {error}"
        ) from None


def _make_report(policy: Policy, episodes: list[Episode], rules: Rules) -> dict[str, Any]:
    """Returns what `pronk eval --json` prints."""
    config = policy.config.evaluation_env
    returns = np.array([x.own_return for x in episodes])
    if not np.isfinite(returns).all():
        raise RunError("the environment gave a reward that is not finite")
    info = np.array([x.info for x in episodes])
    envs = policy.config.evaluation_envs(rules.episodes)
    tasks = task_of_each(len(config.each_task()), envs)[[x.env for x in episodes]]
    return {
        "episodes": len(returns),
        "return_mean": float(returns.mean()),
        "return_interval": confidence_interval(returns),
        "return_std": float(returns.std()),
        "return_min": float(returns.min()),
        "return_max": float(returns.max()),
        "episode_length_mean": float(np.mean([x.length for x in episodes])),
        "cut_episodes": sum(x.is_cut for x in episodes),
        "max_episode_steps": rules.max_episode_steps,
        **mean_info(dict(zip(config.metrics, info.T[:-1].tolist(), strict=True))),
        **_successes_and_tasks(config.task_names, tasks, returns, info[:, -1]),
        **(_of_games(policy, episodes) if policy.agents else {}),
        "returns": returns.tolist(),
        "checkpoint": policy.checkpoint,
        "deterministic": rules.deterministic,
        "seed": rules.seed,
        "env": _settings(config),
    }


def _of_games(policy: Policy, episodes: list[Episode]) -> dict[str, float]:
    """Returns the mean of each agent and policy, or else the results against the opponents."""
    if not episodes[0].opponent:
        groups = returns_by_group(policy.agents, np.array([x.agent_returns for x in episodes]))
        return {key: float(np.mean(returns)) for key, returns in groups.items() if returns}
    outcomes = np.array([x.outcome for x in episodes])
    names = [x.opponent for x in episodes]
    rates = {WIN_RATE: outcomes > 0, "draw_rate": outcomes == 0, "loss_rate": outcomes < 0}
    for name in dict.fromkeys(names):
        rates[of_task(WIN_RATE, name)] = outcomes[np.array(names) == name] > 0
    return {key: float(x.mean()) for key, x in rates.items()}


def _successes_and_tasks(
    names: list[str], tasks: Array, returns: Array, successes: Array
) -> dict[str, float]:
    """Returns the success rate if any episode gave `is_success`, and the means of each task."""
    values = {"return_mean": returns}
    if not np.isnan(successes).all():
        values[SUCCESS_RATE] = successes > 0
    overall = {key: float(x.mean()) for key, x in values.items()}
    return overall | {
        of_task(key, name): float(x[tasks == task].mean())
        for key, x in values.items()
        for task, name in enumerate(names)
    }


def confidence_interval(values: Array) -> list[float] | None:
    """Returns Student's 95% confidence interval for the mean, or None for a single value."""
    if not (freedom := len(values) - 1):
        return None
    # With t = sqrt(freedom) tan(angle), the density is cos(angle) ** (freedom - 1).
    angles = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))
    radius = math.tan(np.interp(0.95, mass / mass[-1], angles[1:])) * values.std()
    return [float(values.mean() - radius), float(values.mean() + radius)]


def _settings(config: EnvConfig) -> dict[str, Any]:
    settings = config.model_dump(include={"id", "kwargs", "wrappers"})
    if config.tasks:
        return settings | config.model_dump(include={"tasks"})
    if game := atari_game(find_env(config.id), config.kwargs):
        atari = atari_settings(game, config).model_dump() | game_variant(game, config)
        return {"id": config.id, "atari": atari}
    return settings
