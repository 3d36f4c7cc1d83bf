"""Reads PettingZoo's parallel and turn-based interfaces as one stream of reports from agents."""

import math
import sys
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import gymnasium

from pronk.errors import InputError

_MOST_UNPAID_STEPS = 10_000


class Report(NamedTuple):
    """What an environment tells one agent. Unless the agent is done, it must act next."""

    agent: Any
    observation: Any
    reward: Any
    """All that the agent has earned since its last report."""
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]


def is_game(env: Any) -> bool:
    """Whether `env` is a PettingZoo environment, or a wrapper around one."""
    if not (pettingzoo := sys.modules.get("pettingzoo")):
        return False
    kinds = pettingzoo.AECEnv | pettingzoo.ParallelEnv
    is_gymnasium = isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv)
    return not is_gymnasium and isinstance(getattr(env, "unwrapped", env), kinds)


class ParallelGame:
    """All the live agents act at once."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self._has_checked = False
        self._has_paid = False
        self._unpaid_steps = 0

    def reset(self, **seed: int) -> Iterator[Report]:
        result = self.env.reset(**seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError("a ParallelEnv's `reset` should return (observations, infos)")
        return self._reports({}, result[0], {}, {}, {}, result[1])

    def step(self, actions: Mapping[Any, Any]) -> Iterator[Report]:
        if len(result := self.env.step(dict(actions))) != 5:
            raise InputError(
                "a ParallelEnv's `step` should return (observations, rewards, terminations, "
                f"truncations, infos), and returned {len(result)} values"
            )
        return self._reports(actions, *result)

    def _reports(
        self,
        actions: Mapping[Any, Any],
        observations: Mapping[Any, Any],
        rewards: Mapping[Any, Any],
        terminations: Mapping[Any, Any],
        truncations: Mapping[Any, Any],
        infos: Mapping[Any, Any] | None,
    ) -> Iterator[Report]:
        """An agent that has left `agents` with neither flag counts as terminated."""
        if not self._has_checked:
            self._has_checked = bool(actions)
            _check_mappings(observations, rewards, terminations, truncations)
        for flags in terminations, truncations:
            if flags.get("__all__") and self.env.agents and not all(map(flags.get, actions)):
                raise InputError(
                    "the key `__all__` is RLlib's, and PettingZoo has none; end a game by setting "
                    "every agent's own termination or truncation"
                )
        if actions and rewards.keys().isdisjoint(actions) and not self._has_paid:
            self._unpaid_steps += 1
            if self._unpaid_steps > _MOST_UNPAID_STEPS:
                raise InputError("a ParallelEnv's `step` should give each live agent a reward")
        elif actions:
            self._has_paid = True
        present = dict.fromkeys(self.env.agents)
        for agent in {**actions, **present, **rewards}:
            truncated = bool(truncations.get(agent))
            terminated = bool(terminations.get(agent)) or not (truncated or agent in present)
            info = (infos or {}).get(agent) or {}
            yield Report(
                agent, observations.get(agent), rewards.get(agent, 0), terminated, truncated, info
            )


def _check_mappings(*results: Any) -> None:
    names = "observations", "rewards", "terminations", "truncations"
    for name, result in zip(names, results, strict=True):
        if not isinstance(result, Mapping):
            kind = type(result).__name__
            raise InputError(f"a ParallelEnv's {name} should be a dict by agent, not a {kind}")


class TurnGame:
    """One agent acts at a time, as in an `AECEnv`.

    It adds up `rewards` for itself, as PettingZoo's `api_test` does, to check what `last` gives.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self._owed: dict[Any, Any] = {}
        self._given: dict[Any, Any] = {}
        self._has_owed = False
        self._has_paid = False

    def reset(self, **seed: int) -> Iterator[Report]:
        self.env.reset(**seed)
        self._owed.clear()
        self._given.clear()
        return self._reports()

    def step(self, actions: Mapping[Any, Any]) -> Iterator[Report]:
        before = [*self.env.agents]
        self.env.step(*actions.values())
        rewards = self.env.rewards
        for agent in before:
            self._owed[agent] = self._owed.get(agent, 0) + rewards.get(agent, 0)
        if len(self.env.agents) < len(before):  # They have left with no turn in which to be paid.
            for agent in (x for x in before if x not in self.env.agents):
                yield Report(agent, None, self._owed.pop(agent), True, False, {})
        yield from self._reports()

    def _check_reward(self, agent: Any, reward: Any) -> None:
        owed = self._owed.pop(agent, 0)
        earlier = self._given.get(agent, 0)
        self._given[agent] = reward
        if not (isinstance(reward, Real) and isinstance(owed, Real)):
            return
        self._has_paid = self._has_paid or reward != 0
        if owed != 0 and not self._has_paid:
            raise InputError(
                f"{agent} has earned {owed} in `rewards`, but `last()` gives it 0; end `step` by "
                "calling `_accumulate_rewards`"
            )
        self._has_owed = self._has_owed or owed != 0
        is_checked = earlier and self._has_owed
        if is_checked and math.isclose(reward, earlier + owed) and not math.isclose(reward, owed):
            raise InputError(
                f"`last()` gives {agent} a reward that it has had already; begin `step` by setting "
                "`_cumulative_rewards[agent]` to 0"
            )

    def _reports(self) -> Iterator[Report]:
        """Yields the agents that have just finished, and then the one whose turn it is."""
        env, finished = self.env, set()
        while env.agents:
            if (agent := env.agent_selection) in finished:
                raise InputError(
                    f"{agent} is done, but is still in `agents` after its step(None); begin `step` "
                    "by calling `_was_dead_step` for an agent that is done"
                )
            observation, reward, terminated, truncated, info = env.last()
            self._check_reward(agent, reward)
            yield Report(agent, observation, reward, bool(terminated), bool(truncated), info or {})
            if not (terminated or truncated):
                return
            finished.add(agent)
            env.step(None)


def game_of(env: Any) -> ParallelGame | TurnGame:
    return TurnGame(env) if hasattr(env, "agent_iter") else ParallelGame(env)
