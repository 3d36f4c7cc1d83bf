"""Finds out whether the copies of an environment in one process disturb each other.

One copy plays the same seed and actions three times: twice alone, and once in turns with a second
copy. If only the third time goes differently, the two share something, such as a simulator in a
module's variable. An environment that doesn't repeat itself when alone shows nothing.
"""

import copy
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import numpy as np

from pronk.config.env import EnvConfig
from pronk.data.nesting import Parts
from pronk.data.seeds import GlobalStreams, Purpose, seed_global_generators
from pronk.data.spaces import Array
from pronk.envs.games.random_play import RandomPlay
from pronk.envs.games.seats import Games
from pronk.envs.making import AnyEnvs, make_envs
from pronk.envs.trial import sample_action
from pronk.recipes.facts import Shared

_FEWEST_STEPS = 4
_MOST_STEPS = 24
_SECONDS_FOR_STEPS = 0.25
_WAIT_SECONDS = 3e-4

Steps = Iterator[bytes]


def find_shared(config: EnvConfig, first: AnyEnvs) -> Shared:
    """`first` has one copy of each task."""
    alone, waits = _record_for_a_while(_play(first, seed=0))
    if _record(_play(first, seed=0), len(alone)) != alone:
        return "nothing"
    # Threads draw from the global generators in any order, which is harmless.
    may_collide = waits and _draws() == _first_draws() and not isinstance(first, Games)
    tasks = len(config.each_task())
    with closing(make_envs(config, 1, first_index=tasks, quiet=True)) as second:
        if _record(_in_turns(_play(first, seed=0), _play(second, seed=1)), len(alone)) != alone:
            return "state"
        if may_collide and _collide(first, second, alone):
            return "threads"
    return "nothing"


def _play(envs: AnyEnvs, seed: int) -> Steps:
    """Resets and plays at random, and yields all that each call gives."""
    observations = envs.reset(np.full(envs.spaces.tasks, seed))
    yield _joined(observations)
    if isinstance(envs, Games):
        player = RandomPlay(envs, seed)
        while True:
            turn = envs.play(player.act(envs.turn.acts))
            yield _joined(envs.observations, turn.rewards, turn.acts)
    leaves = copy.deepcopy(dict(envs.spaces.parts().actions))
    for leaf in leaves.values():
        leaf.seed(seed)
    while True:
        count = envs.spaces.tasks
        step = envs.step({n: sample_action(x, observations, count) for n, x in leaves.items()})
        observations = step.observations
        yield _joined(observations, step.rewards, step.finished)


def _joined(observations: Parts, *more: Array) -> bytes:
    return b"".join(x.tobytes() for x in (*observations.values(), *more))


def _record(steps: Steps, count: int) -> list[bytes]:
    _seed()
    return [*islice(steps, count)]


def _record_for_a_while(steps: Steps) -> tuple[list[bytes], bool]:
    """Also returns whether the steps wait."""
    recorded = _record(steps, 1)
    start = time.perf_counter()
    cpu_start = time.thread_time()  # Other threads, such as those of BLAS, may be spinning.
    for step in islice(steps, _MOST_STEPS):
        recorded.append(step)
        if len(recorded) > _FEWEST_STEPS and time.perf_counter() > start + _SECONDS_FOR_STEPS:
            break
    waited = time.perf_counter() - start - (time.thread_time() - cpu_start)
    return recorded, waited > _WAIT_SECONDS * len(recorded)


def _in_turns(steps: Steps, others: Steps) -> Steps:
    streams = GlobalStreams()
    for step in steps:
        yield step
        with streams.active():
            next(others)


def _collide(first: AnyEnvs, second: AnyEnvs, alone: list[bytes]) -> bool:
    """Plays both copies at once, and returns whether either differs from its play alone.

    Each thread is nearly always within a call, so their calls overlap however they are scheduled.
    """
    count = len(alone)
    second_alone = _record(_play(second, seed=1), count)
    with ThreadPoolExecutor(1) as thread:
        on_thread = thread.submit(_record, _play(second, seed=1), count)
        if _record(_play(first, seed=0), count) != alone:
            return True
        # A copy may fail there, if it works only on the thread that made it.
        return not on_thread.exception() and on_thread.result() != second_alone


def _seed() -> None:
    seed_global_generators(0, Purpose.ENVIRONMENTS, on_gpus=False)


def _draws() -> tuple[float, float]:
    return random.random(), np.random.random()


def _first_draws() -> tuple[float, float]:
    _seed()
    return _draws()
