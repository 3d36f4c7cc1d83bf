"""The report of `pronk eval`."""

import math
from typing import Any

import numpy as np

from pronk.acting.evaluation import Rules
from pronk.config.env import EnvConfig
from pronk.data.seats import returns_by_group
from pronk.data.spaces import Array
from pronk.envs.episodes import Episode
from pronk.envs.lookup import atari_game, find_env
from pronk.envs.vector.atari_variants import atari_settings, game_variant
from pronk.envs.vector.tasks import task_of_each
from pronk.errors import RunError
from pronk.policy import Policy
from pronk.runs.summary import SUCCESS_RATE, WIN_RATE, mean_info, of_task


def make_report(policy: Policy, episodes: list[Episode], rules: Rules) -> dict[str, Any]:
    """Returns what `pronk eval --json` prints."""
    config = policy.config.env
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
