"""What has happened between one metrics line and the next, and when periodic work is due."""

import bisect
from collections import Counter
from dataclasses import dataclass, field
from queue import Queue
from typing import NamedTuple

from pronk.data.chunk import Episodes
from pronk.runs.progress import Progress
from pronk_learner.state.events import SettingsChanged

_ROUND_NUMBERS = [int(x * 10**power) for power in range(3, 20) for x in (1, 1.5, 2, 3, 5, 7)]


def passes_multiple(before: int, now: int, every: int | None) -> bool:
    """Whether a multiple of `every` lies after `before`, and not after `now`."""
    return every is not None and now // every > before // every


def passes_round_number(before: int, now: int) -> bool:
    """The same for 1,000, 1,500, 2,000, 3,000, 5,000, 7,000, 10,000 and so on."""
    return bisect.bisect(_ROUND_NUMBERS, now) > bisect.bisect(_ROUND_NUMBERS, before)


class Pace(NamedTuple):
    """The present plan of a run whose lag follows its actors."""

    working_actors: int
    limit: str
    """Why the other actors rest: because of the `learner`, the machine's `cpus` or the `lag`."""
    max_lag: int
    replay_ratio: float | None
    """It is None unless `algo.min_replay_ratio` lets it change."""


@dataclass
class Effort:
    """Seconds spent on each kind of work in an interval. Actors' times are summed over actors."""

    updating: float = 0.0
    decoding: float = 0.0
    """The mean over a rank's decoding threads, summed over ranks."""
    acting: float = 0.0
    """The time from each grant to its chunk, less any that other grants of the actor overlap."""
    fetching: float = 0.0
    """The part of `acting` that was spent fetching weights."""
    computing: float = 0.0
    """The part of `acting` in which the actors had a CPU."""


@dataclass
class Interval:
    """What has happened since the last metrics line."""

    steps: int = 0
    wire_bytes: int = 0
    effort: Effort = field(default_factory=Effort)
    lags: Counter[int] = field(default_factory=Counter)
    updates: list[dict[str, float]] = field(default_factory=list)
    measures: dict[str, float] = field(default_factory=dict)
    episodes: list[tuple[int, Episodes]] = field(default_factory=list)
    """For each chunk, the run's step count when it arrived and the episodes that ended in it."""


class Intervals:
    """Cuts a run into intervals. `RunProgress` calls it while holding its lock."""

    def __init__(self) -> None:
        self.current = Interval()
        self.reports: Queue[tuple[Progress, Interval] | SettingsChanged | None] = Queue()
        """What the reporter has yet to emit, in order. It ends the queue with None."""
        self.is_line_due = False
        self._has_timed_line = False

    def add_chunk(self, env_steps: int, steps: int, episodes: Episodes, every: int | None) -> None:
        """`env_steps` includes the chunk's `steps`, and `every` is `metrics.every_steps`."""
        self.current.steps += steps
        self.current.episodes.append((env_steps, episodes))
        if every:
            self.is_line_due |= passes_multiple(env_steps - steps, env_steps, every)
        elif not self._has_timed_line:
            self.is_line_due |= passes_round_number(env_steps - steps, env_steps)

    def end(self, totals: Progress, *, is_timed: bool) -> None:
        self.reports.put((totals, self.current))
        self.current, self.is_line_due = Interval(), False
        self._has_timed_line |= is_timed
