"""The live part of the plan: which actors work, and with how much lag and replay.

Unless `algo.max_lag` is set, the lag follows the actors. The batch and the updates stay the same,
and the queue has room for a chunk from each actor that works. Every chunk under way adds to the
lag, so only as many actors work as the learner can use, and the others rest. They take long turns,
since episodes would hardly ever end if the learner took one chunk from each in rotation.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import fmean, median_low
from typing import NamedTuple

from pronk.config.algo import ReplayConfig
from pronk.config.run import Config
from pronk_learner.ingest.arrivals import Timing
from pronk_learner.state.intervals import Pace

_SUPPLY_TO_START = 1.1
_SUPPLY_TO_GO_ON = 1.5
"""An actor starts or goes on while those before it supply less than this many times the demand."""
_EPISODES_IN_A_TURN = 16
_MOST_STEPS_IN_A_TURN = 16_000
"""These two are for each of an actor's environments."""
_FAR_SECONDS = 0.02
"""From this round trip, an actor gets several grants at a time."""
_ROUND_TRIP_DECAY = 0.97
"""While grants wait at an actor, it may have more than it needs, so the estimate is lowered."""
_SPARE_CPU = 0.25
_USUAL_ACTORS = 2
"""A recipe's `algo.replay_ratio` is meant for this many actors."""
_LEARNER_LOAD = 0.8
"""The share of the learner's time that a lowered replay ratio is meant to fill."""
_FEWEST_BATCHES_TO_JUDGE = 3
_TIMED_CHUNKS = 64
"""An actor's speed is the mean of this many, since its slow resets may all fall in one of them."""


class Speed(NamedTuple):
    """What an actor's recent chunks have shown."""

    busy_seconds: float
    """The time from taking up a grant to sending its chunk."""
    round_trip_seconds: float
    cpus: float
    """The share of a CPU that it needs while it works."""

    @property
    def is_far(self) -> bool:
        return self.round_trip_seconds >= _FAR_SECONDS


@dataclass(eq=False)
class ActorPace:
    """One actor as the pacer sees it."""

    rank: int = 0
    is_here: bool = False
    """Whether it shares the learner's machine."""
    grants: int = 1
    """How many grants it may hold at once. It rests while this is 0."""
    waited_for_since: float | None = None
    """When its oldest unanswered grant was sent."""
    rested_at: float = 0.0
    speed: Speed | None = None
    turn: float = 0.0
    """How much of its turn has passed, from 0 to 1."""
    _timings: deque[Timing] = field(default_factory=lambda: deque(maxlen=_TIMED_CHUNKS))
    _round_trips: deque[float] = field(default_factory=lambda: deque(maxlen=5))

    @property
    def is_far(self) -> bool:
        return self.speed is not None and self.speed.is_far

    def record_chunk(self, timing: Timing, seconds: float) -> None:
        """Notes a chunk that arrived `seconds` after its grant was sent."""
        self._timings.append(timing)
        round_trip = max(0.0, seconds - timing.busy_seconds)
        if self.speed and self.grants > 1:
            # Its chunks may queue behind each other, which more grants would only make worse.
            decay = 1.0 if timing.was_idle else _ROUND_TRIP_DECAY
            round_trip = min(round_trip, decay * self.speed.round_trip_seconds)
        self._round_trips.append(round_trip)
        timings = [*self._timings][1:] or [timing]  # The first includes the actor's start.
        self.speed = Speed(
            busy_seconds=fmean([x.busy_seconds for x in timings]),
            round_trip_seconds=median_low(self._round_trips),
            cpus=_share_of_a_cpu(timings),
        )

    def is_overdue(self, typical: Speed, now: float) -> bool:
        """Whether its chunk is far later than usual, perhaps because it is frozen."""
        speed = self.speed or typical
        if self.waited_for_since is None:
            return False
        usual = max(self.grants, 1) * speed.busy_seconds + speed.round_trip_seconds
        return now - self.waited_for_since > 4 * usual + 0.5

    def record_progress(self, episodes_per_env: float, steps_per_env: int) -> None:
        by_episodes = episodes_per_env / _EPISODES_IN_A_TURN
        self.turn += max(by_episodes, steps_per_env / _MOST_STEPS_IN_A_TURN)


class Pacer:
    """Matches the chunks that actors supply each second to those that the learner can train on."""

    def __init__(self, config: Config, most_chunks: int, cpus: int) -> None:
        """The learner has memory for `most_chunks`, and the actors on its machine share `cpus`."""
        self._config = config
        self._chunks_in_batch = config.algo.batch_envs / config.actors.envs_per_actor
        self._most_chunks = max(1, min(most_chunks, config.most_busy_actors))
        self._cpus = cpus

    def plan(
        self,
        actors: Sequence[ActorPace],
        batches: Sequence[tuple[float, int]],
        now: float,
        evaluators: Sequence[ActorPace] = (),
    ) -> Pace:
        """Sets each actor's `grants`. `batches` has the seconds and updates of the latest ones.

        The `evaluators` never rest, since they play an evaluation between their chunks.
        """
        typical = _typical_speed(actors)
        demand = self._demand(batches)
        supply = 0.0
        possible_supplies = []
        cpus = 0.0
        chunks = 0
        ranks: set[int] = set()
        limit = ""
        for actor in _in_order(actors):
            if actor in evaluators or actor.is_overdue(typical, now):
                actor.grants = 1  # It goes on, but its chunks can't be counted on.
                continue
            speed = actor.speed or typical
            margin = _SUPPLY_TO_GO_ON if actor.grants else _SUPPLY_TO_START
            cause = ""
            if actor.is_here and cpus > self._cpus - _SPARE_CPU:
                cause = "cpus"
            else:
                cpus += speed.cpus if actor.is_here else 0.0
                possible_supplies.append(_supply(speed, self._grants_for(speed, math.inf)))
                if supply >= margin * demand:
                    cause = "learner"
                elif chunks >= self._most_chunks:
                    cause = "lag"
            # An actor's clients can't go to another, and that one may have none.
            if cause and actor.rank in ranks and not self._config.has_clients:
                limit = limit or cause
                _rest(actor, now)
                continue
            # Until the learner has been timed, more grants might only fill its queue.
            missing = _SUPPLY_TO_START * demand - supply if demand < math.inf else 0.0
            wanted = self._grants_for(speed, missing)
            actor.grants = max(1, min(wanted, self._most_chunks - chunks))
            supply += _supply(speed, actor.grants)
            chunks += actor.grants
            ranks.add(actor.rank)

        lag = self._config.lag_for(chunks)
        if supply < demand:  # The queue won't fill, so more room adds no lag and saves waiting.
            lag = min(lag + 1, self._config.algo.most_lag)
        working = sum(actor.grants > 0 and not actor.is_overdue(typical, now) for actor in actors)
        ratio = self._replay_ratio(possible_supplies, batches)
        return Pace(working, limit, lag, ratio)

    def _demand(self, batches: Sequence[tuple[float, int]]) -> float:
        """The chunks that the learner can train on in a second."""
        if len(batches) < _FEWEST_BATCHES_TO_JUDGE:
            return math.inf
        return self._chunks_in_batch / _usual(seconds for seconds, _ in batches)

    def _grants_for(self, speed: Speed, missing_supply: float) -> int:
        """Enough grants to hide a far actor's round trip, as far as its chunks are needed."""
        if not speed.is_far or self._config.learner.ranks > 1:
            return 1
        cycle = speed.busy_seconds + speed.round_trip_seconds
        if speed.round_trip_seconds < 0.1 * cycle:
            return 1
        return math.ceil(cycle * min(1 / speed.busy_seconds, max(missing_supply, 0.0)))

    def _replay_ratio(
        self, supplies: Sequence[float], batches: Sequence[tuple[float, int]]
    ) -> float | None:
        """Lowers the ratio as far as it takes to use the data of more actors than usual.

        `supplies` has the chunks in a second of each actor that there is a CPU for.
        """
        algo = self._config.algo
        if not (isinstance(algo, ReplayConfig) and algo.min_replay_ratio):
            return None
        update_seconds = [seconds / updates for seconds, updates in batches if updates]
        if len(update_seconds) < _FEWEST_BATCHES_TO_JUDGE or not any(supplies):
            return algo.replay_ratio
        sampled_steps = (algo.minibatch_steps or algo.batch_steps) / _usual(update_seconds)
        arriving_steps = sum(supplies) * self._config.actors.envs_per_actor * algo.unroll_steps
        affordable = _LEARNER_LOAD * sampled_steps / arriving_steps
        in_steps = 2 ** (math.floor(4 * math.log2(affordable)) / 4)  # It then changes seldom.
        lowest = max(algo.min_replay_ratio, algo.replay_ratio * _USUAL_ACTORS / len(supplies))
        return min(algo.replay_ratio, max(lowest, in_steps))


def _in_order(actors: Sequence[ActorPace]) -> list[ActorPace]:
    """Returns the actors by their claim to work, taking one from each rank in turn."""
    by_rank: dict[int, list[ActorPace]] = {}
    for actor in sorted(actors, key=_priority):
        by_rank.setdefault(actor.rank, []).append(actor)
    return [actor for row in zip_longest(*by_rank.values()) for actor in row if actor]


def _priority(actor: ActorPace) -> tuple[int, float]:
    """Working actors go on until their turn ends, and then those that have rested longest."""
    if not actor.grants:
        return 1, actor.rested_at
    return 0 if actor.turn < 1 else 2, 0.0


def _share_of_a_cpu(timings: Sequence[Timing]) -> float:
    computing = sum(x.cpu_seconds for x in timings)
    seconds = computing + sum(x.wait_seconds for x in timings)
    return computing / seconds if seconds else 0.0


def _rest(actor: ActorPace, now: float) -> None:
    if actor.grants:
        actor.grants = 0
        actor.rested_at = now
        actor.turn = 0.0


def _typical_speed(actors: Sequence[ActorPace]) -> Speed:
    """Stands in for an actor that has sent nothing yet."""
    known = [actor.speed for actor in actors if actor.speed]
    return Speed(*map(median_low, zip(*known, strict=True))) if known else Speed(math.inf, 0.0, 0.0)


def _supply(speed: Speed, grants: int) -> float:
    """The chunks that an actor sends in a second."""
    return min(1 / speed.busy_seconds, grants / (speed.busy_seconds + speed.round_trip_seconds))


def _usual(seconds: Iterable[float]) -> float:
    """The mean without the longest, which may have included tracing a graph."""
    return max(fmean(sorted(seconds)[:-1]), 1e-6)
