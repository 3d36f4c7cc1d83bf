"""Which agent, policy and side each column of a multi-agent actor belongs to."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from pronk.data.spaces import Array
from pronk.errors import InputError

AGENT_RETURN, POLICY_RETURN = "agent_return_mean", "policy_return_mean"


def role_of(agent: str) -> str:
    """Returns an agent's name without its number, as `red` for `red_0`."""
    return re.sub(r"[_\- ]?\d+$", "", agent) or agent


def sides_of(agents: Collection[str], given: Sequence[Sequence[str]] = ()) -> Array:
    """Numbers each agent's side.

    Unless sides are `given`, agents of one role are a side, or else all have the same role and each
    is a side of its own.
    """
    if not given:
        roles = [role_of(agent) for agent in agents]
        return _numbered(roles) if len(set(roles)) > 1 else np.arange(len(roles))
    if sorted(x for side in given for x in side) != sorted(agents) or sum(map(bool, given)) < 2:
        raise InputError(
            f"self_play.sides should divide the agents into two or more sides: {', '.join(agents)}"
        )
    side_of = {agent: str(i) for i, side in enumerate(given) for agent in side}
    return _numbered(side_of[agent] for agent in agents)


def policy_of_each(agents: Mapping[str, str], seats: int) -> Array:
    """Returns the index of each seat's policy. A game's seats are consecutive."""
    return np.resize(_numbered(agents.values()), seats)


def weights_prefix(policy: int) -> str:
    """Returns what the names of a policy's tensors begin with, in a run with several."""
    return f"policies.{policy}."


def return_groups(agents: Mapping[str, str]) -> dict[str, list[int]]:
    """Returns the seats of each agent and of each policy, by the key of its return in the logs."""
    groups: dict[str, list[int]] = {}
    for seat, (agent, policy) in enumerate(agents.items()):
        groups[f"{AGENT_RETURN}/{agent}"] = [seat]
        groups.setdefault(f"{POLICY_RETURN}/{policy}", []).append(seat)
    return groups


def returns_by_group(agents: Mapping[str, str], returns: Array) -> dict[str, list[float]]:
    """Splits `returns` [games, agents] by `return_groups`. NaN marks an agent that took no part."""
    result = {}
    for key, seats in return_groups(agents).items():
        own = returns[:, seats]
        result[key] = np.nanmean(own[~np.isnan(own).all(axis=1)], axis=1).tolist()
    return result


def _numbered(names: Iterable[str]) -> Array:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names])
