"""The report of `pronk eval`."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from pronk.acting.evaluation import Evaluation
from pronk.acting.game_evaluation import GameEvaluation
from pronk.analysis.playing import Opponents, begin_evaluation, episode_counts
from pronk.config.env import EnvConfig
from pronk.data.seats import returns_by_group
from pronk.data.seeds import GlobalStreams, Purpose, seed_global_generators
from pronk.data.spaces import Array
from pronk.envs.checks.calls import Calls
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.making import make_envs
from pronk.envs.vector.atari_variants import atari_settings, game_variant
from pronk.envs.vector.tasks import task_of_each
from pronk.errors import RunError
from pronk.host.resources import usable_cpus
from pronk.policy import Policy
from pronk.runs.summary import SUCCESS_RATE, WIN_RATE, mean_info, of_task


def evaluate(
    policy: Policy,
    episodes: int,
    *,
    seed: int,
    deterministic: bool,
    first_index: int = 0,
    max_episode_steps: int | None = None,
    opponents: Opponents | None = None,
) -> dict[str, Any]:
    """Returns what `pronk eval --json` prints. `max_episode_steps` defaults to the run's."""
    with evaluating(
        policy, episodes, seed, deterministic, first_index, max_episode_steps, Calls(), opponents
    ) as report:
        return report


@contextmanager
def evaluating(
    policy: Policy,
    episodes: int,
    seed: int,
    deterministic: bool,
    first_index: int,
    max_episode_steps: int | None,
    calls: Calls,
    opponents: Opponents | None = None,
) -> Iterator[dict[str, Any]]:
    """Yields the report before closing the environments, so that a hung `close` can't lose it."""
    config, counts = policy.config.env, episode_counts(policy, episodes)
    limit = max_episode_steps or policy.config.evaluation.max_episode_steps
    with GlobalStreams().active():
        seed_global_generators(seed, Purpose.EVALUATION, on_gpus=False)
        envs = make_envs(config, len(counts), usable_cpus(), first_index, calls, is_trained=True)
        with closing(envs):
            rules = {"deterministic": deterministic, "max_episode_steps": limit}
            evaluation = begin_evaluation(policy, envs, counts, seed, opponents or {}, **rules)
            while not evaluation.is_over:
                evaluation.step()
            yield _report(policy, evaluation, seed, deterministic, limit)


def _report(
    policy: Policy,
    evaluation: Evaluation | GameEvaluation,
    seed: int,
    deterministic: bool,
    limit: int,
) -> dict[str, Any]:
    config, (envs, returns, lengths, info) = policy.config.env, evaluation.episodes()
    if not np.isfinite(returns).all():
        raise RunError("the environment gave a reward that is not finite")
    tasks = task_of_each(len(config.each_task()), evaluation.envs)[envs]
    return {
        "episodes": len(returns),
        "return_mean": float(returns.mean()),
        "return_interval": confidence_interval(returns),
        "return_std": float(returns.std()),
        "return_min": float(returns.min()),
        "return_max": float(returns.max()),
        "episode_length_mean": float(lengths.mean()),
        "cut_episodes": evaluation.cut_episodes,
        "max_episode_steps": limit,
        **mean_info(dict(zip(config.metrics, info.T[:-1].tolist(), strict=True))),
        **_successes_and_tasks(config.task_names, tasks, returns, info[:, -1]),
        **(_of_games(policy, evaluation) if isinstance(evaluation, GameEvaluation) else {}),
        "returns": returns.tolist(),
        "checkpoint": policy.checkpoint,
        "deterministic": deterministic,
        "seed": seed,
        "env": _settings(config),
    }


def _of_games(policy: Policy, evaluation: GameEvaluation) -> dict[str, float]:
    """Returns the mean of each agent and policy, or else the results against the opponents."""
    results = evaluation.results
    if not results[0].opponent:
        groups = returns_by_group(policy.agents, np.array([x.ended.returns for x in results]))
        return {key: float(np.mean(returns)) for key, returns in groups.items() if returns}
    outcomes, names = np.array([x.outcome for x in results]), [x.opponent for x in results]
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
