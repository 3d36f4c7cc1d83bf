"""Plays a few random steps, to see what a recipe needs to know about an environment.

A trial never reads the time that it has spent waiting for a CPU, so a busy machine gives the same
facts as an idle one.
"""

import copy
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from statistics import fmean, median

import numpy as np
from gymnasium.spaces import Discrete

from pronk.config.env import EnvConfig
from pronk.data.goals import ACHIEVED, DESIRED, GOALS_PER_STEP
from pronk.data.nesting import Parts
from pronk.data.spaces import MASK, Array, Leaf
from pronk.envs.games.agents import MOST_ROLES
from pronk.envs.games.random_play import RandomPlay
from pronk.envs.games.seats import Games
from pronk.envs.goals import GoalRewards
from pronk.envs.hidden_state import Log, can_be_tested, gain_from_history
from pronk.envs.interface import Envs
from pronk.envs.making import make_envs
from pronk.envs.motion import Motion
from pronk.errors import InputError
from pronk.host.resources import voluntary_switches
from pronk.recipes.facts import MOST_TRIAL_SECONDS, SHORT_EPISODE_STEPS, Trial

_STEPS_BY_SECONDS = {0.005: 256, 0.05: SHORT_EPISODE_STEPS, 0.25: 8, math.inf: 3}
"""The length of a trial whose steps take less than each of these times."""
_MOST_STEPS = max(_STEPS_BY_SECONDS.values())
STEPS_PER_ACTION = 8
_MORE_STEPS_FOR_HISTORY = 384
_MOST_STEP_SECONDS_FOR_HISTORY = 0.003
_SHARE_OF_EQUAL_REWARDS = 0.8
_ENOUGH_GAMES = 24
_MOST_GAMES = 100
_GAMES_FOR_A_PATTERN = 12
_TOLERANCE = 1e-6


class _StepTimes:
    """The time that each step has computed, and the time that it has waited."""

    def __init__(self) -> None:
        self.cpu: list[float] = []
        self.waits: list[float] = []

    @contextmanager
    def timing(self) -> Iterator[None]:
        switches = voluntary_switches()
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        yield
        cpu = time.process_time() - cpu_start
        wall = time.perf_counter() - wall_start
        # A busy machine also makes steps slow, but only a wait gives up the CPU voluntarily.
        has_waited = voluntary_switches() > switches
        self.cpu.append(cpu)
        self.waits.append(max(0.0, wall - cpu) if has_waited else 0.0)

    def mean(self) -> float:
        return fmean(self.cpu) + fmean(self.waits)

    def are_enough(self) -> bool:
        return len(self.cpu) >= steps_for_trial(median(self.cpu) + median(self.waits))


def steps_for_trial(step_seconds: float) -> int:
    return next(steps for limit, steps in _STEPS_BY_SECONDS.items() if step_seconds < limit)


def play_trial(envs: Envs, observations: Parts) -> Trial:
    """Plays on from a reset, unless it can't sample from the environment's action mask."""
    count = envs.spaces.tasks
    leaves = copy.deepcopy(dict(envs.spaces.parts().actions))
    if MASK in observations and [type(x) for x in leaves.values()] != [Discrete]:
        return Trial()
    for leaf in leaves.values():
        leaf.seed(0)
    seen = envs.spaces.parts().observations
    log = Log(seen, leaves, observations) if can_be_tested(seen, leaves) else None
    motion = Motion(envs.spaces.parts())
    times = _StepTimes()
    rewards = np.full((_MOST_STEPS, count), np.nan)
    terminates = False
    first_length = math.inf
    for t in range(_MOST_STEPS):
        if t % STEPS_PER_ACTION == 0 or MASK in observations:
            actions = {name: sample_action(x, observations, count) for name, x in leaves.items()}
        copies = {name: x.copy() for name, x in actions.items()}
        with times.timing():
            step = envs.step(copies)
        observations = step.observations
        if log:
            log.add(actions, step, observations)
        motion.add(observations, is_start=bool(step.reset[0]))
        terminates |= bool(step.terminated.any())
        rewards[t] = np.where(step.valid & ~step.finished, step.rewards, np.nan)
        if step.finished[0]:
            first_length = min(first_length, t + 1)
        if times.are_enough():
            break
    seconds = median(times.cpu) / count, median(times.waits) / count
    trial = summarize_trial(*seconds, rewards, terminates, first_length)
    trial = replace(trial, has_fine_steps=motion.is_fine)
    if not log or times.mean() > _MOST_STEP_SECONDS_FOR_HISTORY:
        return trial
    for _ in range(_MORE_STEPS_FOR_HISTORY):
        actions = {name: sample_action(x, observations, count) for name, x in leaves.items()}
        step = envs.step({name: x.copy() for name, x in actions.items()})
        observations = step.observations
        log.add(actions, step, observations)
    gain = gain_from_history(log)
    return replace(trial, steps_to_remember=gain.steps_back if gain else 0)


def summarize_trial(
    cpu_seconds: float, wait_seconds: float, rewards: Array, terminates: bool, first_length: float
) -> Trial:
    """`rewards` [T, N] are NaN where an episode ended, and `first_length` is the first one's."""
    missing = -len(rewards) % STEPS_PER_ACTION
    rewards = np.pad(rewards, [(0, missing), (0, 0)], constant_values=np.nan)
    known = rewards[~np.isnan(rewards)]
    varies = len(np.unique(known)) > 1
    has_ended = terminates or first_length < math.inf
    return Trial(
        cpu_seconds=cpu_seconds,
        wait_seconds=wait_seconds,
        is_sparse=_are_sparse(rewards),
        rewards_vary=varies,
        terminates=terminates,
        has_no_setbacks=not has_ended and bool((known >= 0).all()),
        is_short=first_length <= SHORT_EPISODE_STEPS and varies,
    )


def play_games(games: Games) -> Trial:
    """Plays a few games on from a reset, to see whether the agents compete, and in which sides."""
    player = RandomPlay(games, seed=0)
    times = _StepTimes()
    views = _Views(games)
    results: list[Array] = []
    steps = 0
    seconds = 0.0
    running = np.zeros(games.agents)
    while len(results) < _MOST_GAMES and seconds < MOST_TRIAL_SECONDS:
        views.note()
        with times.timing():
            actions = player.act(games.turn.acts)
            turn = games.play(actions)
        steps += len(actions)
        seconds += times.cpu[-1] + times.waits[-1]
        results += (np.nan_to_num(x.agent_returns) for x in turn.finished)
        running = running + turn.rewards
        if turn.finished and len(results) >= _ENOUGH_GAMES and _sum_varies(np.array(results)):
            break
    returns = np.array(results or [running])
    is_zero_sum = _is_zero_sum(returns)
    decisive = returns[np.ptp(returns, axis=1) > 0]
    return Trial(
        cpu_seconds=sum(times.cpu) / steps,
        wait_seconds=sum(times.waits) / steps,
        is_zero_sum=is_zero_sum,
        sides=_partners([*games.spaces.agents], decisive) if is_zero_sum else [],
        lookalikes=views.lookalikes(has_a_game_ended=bool(results)),
    )


class _Views:
    """Finds the agents of one policy that have acted on the same views, in the same order."""

    def __init__(self, games: Games) -> None:
        self._games = games
        self._histories: list[list[int]] = [[] for _ in range(games.agents)]

    def note(self) -> None:
        for seat in np.flatnonzero(self._games.turn.acts[: self._games.agents]).tolist():
            view = (x[seat].tobytes() for x in self._games.observations.values())
            self._histories[seat].append(hash((*view,)))

    def lookalikes(self, *, has_a_game_ended: bool) -> list[str]:
        """Many policies are slow, and the agents of a crowd may only have seen nothing so far.

        So a crowd counts only if its view has changed, or has stayed the same for a whole game.
        """
        length = min(map(len, filter(None, self._histories)), default=0)
        each = zip(self._games.spaces.agents.items(), self._histories, strict=True)
        keys = {agent: (policy, *views[:length]) for (agent, policy), views in each if views}
        counts = Counter(keys.values())
        found = [agent for agent, key in keys.items() if counts[key] > 1]
        if len(found) <= MOST_ROLES or has_a_game_ended:
            return found
        return [agent for agent in found if len({*keys[agent][1:]}) > 1]


def _sum_varies(returns: Array) -> bool:
    return bool(np.ptp(returns.sum(axis=1)) > _TOLERANCE * np.abs(returns).max())


def _is_zero_sum(returns: Array) -> bool:
    """Whether `returns` [games, agents] differ within games, and add up to 0 or to a constant.

    Draws count too: in a dilemma, it is only those in which the sum is different.
    """
    if _sum_varies(returns) or not np.ptp(returns, axis=1).any():
        return False
    if abs(returns[0].sum()) <= _TOLERANCE * np.abs(returns).max():
        return True
    return len(returns) >= _GAMES_FOR_A_PATTERN and bool(np.ptp(returns, axis=0).any())


def _partners(agents: list[str], returns: Array) -> list[list[str]]:
    """Groups the agents that always had equal returns, if any did and that can't be chance."""
    groups: dict[bytes, list[str]] = {}
    for agent, own in zip(agents, returns.T + 0.0, strict=True):
        groups.setdefault(own.tobytes() if np.ptp(own) else agent.encode(), []).append(agent)
    is_clear = len(returns) >= _GAMES_FOR_A_PATTERN and len(groups) < len(agents)
    return [*groups.values()] if is_clear else []


def can_relabel(config: EnvConfig) -> bool:
    """Makes a goal environment, and returns whether `algo.hindsight` works with it.

    Its `compute_reward` must agree with the real reward, which a wrapper may have changed.
    """
    if config.tasks:
        return False
    rewards = GoalRewards()
    with (
        suppress(InputError),
        closing(make_envs(config, 1, each=rewards.notice, quiet=True)) as envs,
    ):
        assert not isinstance(envs, Games)
        first, leaves = envs.reset(np.arange(1)), envs.spaces.parts().actions
        step = envs.step({name: sample_action(x, first, 1) for name, x in leaves.items()})
        goals = (step.observations[x].repeat(GOALS_PER_STEP, axis=0) for x in (ACHIEVED, DESIRED))
        agrees = np.allclose(rewards(*goals), step.rewards, rtol=1e-3)
        return bool(agrees or step.finished.any())  # After an end, the goals may be new ones.
    return False


def sample_action(leaf: Leaf, observations: Parts, count: int) -> Array:
    if MASK in observations and isinstance(leaf, Discrete):
        return np.array([leaf.sample(mask) for mask in observations[MASK].astype(np.int8)])
    return np.array([leaf.sample() for _ in range(count)])


def _are_sparse(rewards: Array) -> bool:
    """Whether the rewards [T, N] say nothing about the state. NaN marks an episode's end.

    That is so if they stay the same while an action is held. A steady positive reward doesn't
    count, since it pays for every step that the episode lasts.
    """
    holds = rewards.reshape(-1, STEPS_PER_ACTION, rewards.shape[1])
    earlier, later = holds[:, :-1], holds[:, 1:]
    known = ~np.isnan(earlier) & ~np.isnan(later)
    steady = (earlier == later) & (later <= 0)
    return bool(steady.sum() > _SHARE_OF_EQUAL_REWARDS * known.sum())
