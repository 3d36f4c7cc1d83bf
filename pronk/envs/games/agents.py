"""Divides a PettingZoo environment's agents among policies, and finds their spaces."""

import logging
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from gymnasium.spaces import Space, flatten

from pronk.config.env import EnvConfig
from pronk.data.seats import role_of
from pronk.data.space_differences import spaces_difference
from pronk.data.spaces import MAX_AGENTS, Array, EnvSpaces, with_agents
from pronk.envs.interface import declared_spaces
from pronk.errors import InputError, describe, suggest_or_list

log = logging.getLogger(__name__)

MOST_ROLES = 8
"""Each policy costs a pass over every batch. More names than this only identify their agents."""
_MAX_STATE_SIZE = 4096


def game_spaces(env: Any, config: EnvConfig) -> EnvSpaces:
    """Returns the spaces of an environment that may not have been reset yet."""
    agents = list(getattr(env, "possible_agents", ()))
    if not 0 < len({*map(str, agents)}) == len(agents) <= MAX_AGENTS:
        raise InputError(
            f"`possible_agents` should list every agent that can take part, each once, and from 1 "
            f"to {MAX_AGENTS:,} of them"
        )
    own = {
        str(agent): declared_spaces(env.observation_space(agent), env.action_space(agent), config)
        for agent in agents
    }
    policy_of = _named_policies(own, config.policies)
    policy_of |= _shared_policies(
        {name: own[name] for name in own if name not in policy_of}, config
    )
    seated = {name: policy_of[name] for name in own}
    _check_frozen(config.frozen_policies, [*dict.fromkeys(seated.values())])
    return with_agents([*{seated[name]: x for name, x in own.items()}.values()], seated)


def state_size(env: Any) -> int:
    """Returns the size of the flattened `state()`, or 0 if there is none that a critic can use."""
    try:
        if (size := flat_state(env).size) > _MAX_STATE_SIZE:
            raise ValueError(f"it has {size:,} numbers")
    except Exception as error:  # PettingZoo's own default fails in several ways.
        log.info("the critic doesn't read the environment's `state()`: %s", describe(error))
        return 0
    return size


def flat_state(env: Any) -> Array:
    state = env.state()
    if not isinstance(state, np.ndarray) and isinstance(getattr(env, "state_space", None), Space):
        state = flatten(env.state_space, state)
    if not np.isfinite(numbers := np.asarray(state, np.float32).ravel()).all():
        raise ValueError("it should have only finite numbers")
    return numbers


def _named_policies(
    spaces: Mapping[str, EnvSpaces], policies: Mapping[str, tuple[str, ...]]
) -> dict[str, str]:
    policy_of: dict[str, str] = {}
    for policy, patterns in policies.items():
        members = []
        for pattern in patterns:
            if not (found := [x for x in spaces if x == pattern or fnmatchcase(x, pattern)]):
                hint = suggest_or_list(pattern, spaces)
                raise InputError(f"env.policies.{policy}: there is no agent {pattern!r}{hint}")
            members += found
        for agent in members:
            if policy_of.setdefault(agent, policy) != policy:
                raise InputError(
                    f"env.policies gives {agent} to {policy_of[agent]} and to {policy}"
                )
            if difference := spaces_difference(spaces[members[0]], spaces[agent]):
                raise InputError(
                    f"env.policies.{policy}: its agents must have the same spaces, but {agent} "
                    f"differs from {members[0]}: {difference}"
                )
    return policy_of


def _shared_policies(spaces: Mapping[str, EnvSpaces], config: EnvConfig) -> dict[str, str]:
    """Groups agents by spaces and role. A policy takes its first agent's role or name."""
    by_role = config.policy_per_role and len({*map(role_of, spaces)}) <= MOST_ROLES
    groups: dict[str, list[str]] = {}
    for agent, own in spaces.items():
        peers = (first for first in groups if not by_role or role_of(first) == role_of(agent))
        same = (first for first in peers if not spaces_difference(spaces[first], own))
        groups.setdefault(next(same, agent), []).append(agent)
    roles = [*map(role_of, groups), *config.policies]
    policy_of: dict[str, str] = {}
    for first, members in groups.items():
        name = role_of(first) if roles.count(role_of(first)) == 1 else first
        if name in config.policies:
            raise InputError(f"env.policies.{name} has the name of an agent that it leaves out")
        policy_of |= dict.fromkeys(members, name)
    return policy_of


def _check_frozen(frozen: tuple[str, ...], policies: list[str]) -> None:
    for name in frozen:
        if name not in policies:
            hint = suggest_or_list(name, policies)
            raise InputError(f"env.frozen_policies: there is no policy {name!r}{hint}")
    if {*frozen} == {*policies}:
        raise InputError("env.frozen_policies leaves no policy to train")
