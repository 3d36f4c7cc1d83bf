"""Reads PettingZoo's parallel and turn-based interfaces as one stream of reports from agents."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium

from pronk.errors import InputError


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
        present = dict.fromkeys(self.env.agents)
        for agent in {**actions, **present, **rewards}:
            truncated = bool(truncations.get(agent))
            terminated = bool(terminations.get(agent)) or not (truncated or agent in present)
            info = (infos or {}).get(agent) or {}
            yield Report(
                agent, observations.get(agent), rewards.get(agent, 0), terminated, truncated, info
            )


class TurnGame:
    """One agent acts at a time, as in an `AECEnv`."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def reset(self, **seed: int) -> Iterator[Report]:
        self.env.reset(**seed)
        return self._reports()

    def step(self, actions: Mapping[Any, Any]) -> Iterator[Report]:
        self.env.step(*actions.values())
        return self._reports()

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
            yield Report(agent, observation, reward, bool(terminated), bool(truncated), info or {})
            if not (terminated or truncated):
                return
            finished.add(agent)
            env.step(None)


def game_of(env: Any) -> ParallelGame | TurnGame:
    return TurnGame(env) if hasattr(env, "agent_iter") else ParallelGame(env)
