"""Begins the evaluation of a loaded policy, alone or against opponents."""

from collections.abc import Mapping, Sequence
from typing import Any

from pronk.acting.evaluation import Evaluation, episodes_per_env, require_same_spaces
from pronk.acting.game_evaluation import GameEvaluation
from pronk.acting.team import Team
from pronk.acting.torch_player import TorchPlayer
from pronk.config.self_play import is_scripted
from pronk.data.spaces import Array
from pronk.envs.games.seats import Games
from pronk.envs.interface import Envs
from pronk.errors import InputError
from pronk.policy import Policy, load_policy

SELF = "self"
"""The opponent that means none: the policy plays every side."""

Opponents = Mapping[str, Policy | None]
"""Opponents by name. A scripted one has None in place of a policy."""


def load_opponents(policy: Policy, names: Sequence[str] | None) -> Opponents:
    """Loads the named opponents, or else the fixed ones of a self-play run."""
    if not names:
        rules = policy.config.self_play
        return {name: policy.saved_opponent(name) for name in rules.opponents if rules.enabled}
    if len(policy.agents) < 2:
        raise InputError("an opponent needs a run with two or more agents")
    return {name: None if is_scripted(name) else _load(name) for name in names if name != SELF}


def episode_counts(policy: Policy, episodes: int) -> Array:
    """Returns how many episodes each environment plays. A game has an entry for each seat."""
    return episodes_per_env(episodes, policy.config).repeat(len(policy.agents) or 1)


def begin_evaluation(
    policy: Policy, envs: Envs | Games, counts: Array, seed: int, opponents: Opponents, **rules: Any
) -> Evaluation | GameEvaluation:
    """`counts` are from `episode_counts`, and `rules` are keywords that both evaluations take."""
    if not isinstance(envs, Games):
        if policy.agents:
            require_same_spaces(policy.spaces, envs.spaces)
        return Evaluation(TorchPlayer(policy.step), envs, counts, seed, **rules)
    teams = {name: _team(other, envs) if other else None for name, other in opponents.items()}
    episodes = int(counts.sum()) // envs.agents
    return GameEvaluation(policy.config, _team(policy, envs), envs, episodes, seed, teams, **rules)


def _team(policy: Policy, games: Games) -> Team:
    if not policy.agents:
        require_same_spaces(policy.spaces, games.spaces)
    return Team([TorchPlayer(x.step) for x in policy.each_policy()], policy.spaces, games.seats)


def _load(name: str) -> Policy:
    try:
        return load_policy(name)
    except InputError as error:
        raise InputError(
            f"the opponent {name} is not `{SELF}`, `random`, a module:function or a run that can "
            f"be loaded: {error}"
        ) from None
