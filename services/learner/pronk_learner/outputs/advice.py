"""Tells the user what limits a run's speed, and warns of what the metrics would hide."""

import logging
import math
from dataclasses import astuple

from pronk.config.algo import AlgoConfig, ReplayConfig
from pronk.config.run import Config
from pronk.runs.progress import Progress
from pronk.v1.learner_service_pb2 import Advice
from pronk_learner.state.intervals import Effort, Pace

log = logging.getLogger(__name__)

LIMITS = ("no_actors", "actors", "weights", "max_lag", "learner")

_DECAY_SECONDS = 15.0
_BUSY = 0.85
_SLOW_FETCHING = 0.4
_COMPUTING = 0.25
_LASTING_SECONDS = 1.0
_FEWEST_RESTING = 2
"""A single actor may rest in a run that Pronk has sized itself."""
_FULL_CPUS = (
    "The actors are the limit, and this machine's CPUs are full, so more actors here would not "
    "help. To go faster, add actors on other machines (pronk train --listen), or use more CPUs."
)
_WHY_ACTORS_REST = {
    "learner": "the learner can train on no more steps",
    "cpus": "this machine's CPUs are full",
    "lag": "the steps of more actors would be too old to learn from, or too many to hold",
}


class Adviser:
    """Names the bottleneck, and estimates how many actors the learner needs.

    It uses exponential moving averages, so that an autoscaler gets a steady signal.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._effort = Effort()
        self._seconds = 0.0
        self._actor_seconds = 0.0

    def add(self, effort: Effort, seconds: float, actors: int) -> None:
        """Adds an interval's measurements. An interval with no actors is ignored."""
        if actors:
            decay = math.exp(-seconds / _DECAY_SECONDS)
            pairs = zip(astuple(self._effort), astuple(effort), strict=True)
            self._effort = Effort(*(decay * old + new for old, new in pairs))
            self._seconds = decay * self._seconds + seconds
            self._actor_seconds = decay * self._actor_seconds + seconds * actors

    def advice(
        self, actors: int, pace: Pace | None = None, *, are_cpus_full: bool = False
    ) -> Advice | None:
        """Returns the current advice, or None if there are actors but no measurements yet.

        `are_cpus_full` says that the actors share the learner's machine, which has no CPU to spare.
        """
        if self._config.is_offline:
            text = "The learner is the limit: it trains on logged steps, and actors only evaluate."
            return Advice(limited_by="learner", wanted_actors=int(self._config.has_env), text=text)
        effort, most = self._effort, self._config.most_busy_actors
        working = pace.working_actors if pace else actors
        cause_of_rest = pace.limit if pace else ""
        # Updating and decoding are on threads of their own, and either can be the limit.
        learning = max(effort.updating, effort.decoding / self._config.learner.ranks)
        needed = 1
        if effort.updating:
            needed = max(1, math.ceil(effort.acting / learning * self._room_from_replay(pace)))
        if not actors:
            limit, text = "no_actors", "No actor is connected: start some, or raise actors.count."
        elif effort.updating and effort.acting:
            limit, text = self._limit(actors, needed, learning / self._seconds, cause_of_rest)
        else:
            return None
        # More actors still help if they use hardly any CPU, as when they wait for a simulator.
        do_actors_compute = effort.computing > _COMPUTING * self._seconds
        lacks_cpus = cause_of_rest == "cpus" or (are_cpus_full and do_actors_compute)
        if lacks_cpus and limit in ("actors", "max_lag"):
            limit, needed, text = "actors", min(needed, max(working, 1)), _FULL_CPUS
        if cause_of_rest == "lag":
            most = min(most, working)
        if pace and pace.limit:
            text += f" For now, {_describe_rest(actors, pace)}."
        return Advice(limited_by=limit, wanted_actors=min(needed, most), text=text)

    def _room_from_replay(self, pace: Pace | None) -> float:
        """How many times more data the learner could use by replaying each step less."""
        algo = self._config.algo
        if isinstance(algo, ReplayConfig) and algo.min_replay_ratio and pace and pace.replay_ratio:
            return max(1.0, pace.replay_ratio / algo.min_replay_ratio)
        return 1.0

    def _limit(self, actors: int, needed: int, busy: float, cause_of_rest: str) -> tuple[str, str]:
        """Returns the bottleneck's name, and a message that says what to change."""
        config, effort = self._config, self._effort
        enough = f"{needed} actor{'s' * (needed > 1)} would be enough to keep it busy"
        could_use_far_more = needed > 2 * actors and config.algo.max_lag is None
        if cause_of_rest == "learner" or (busy >= _BUSY and not could_use_far_more):
            spare = f"lower actors.count to {needed}; " if actors > needed + 1 else ""
            return "learner", (
                f"The learner is the limit: it is busy {min(busy, 1):.0%} of the time, and "
                f"{enough}. To go faster, {spare}give it a GPU if it has none (learner.device), "
                "more GPUs (learner.ranks) or more CPUs (learner.threads), or raise "
                "algo.batch_steps."
            )
        waits = f"the learner waits for data {1 - busy:.0%} of the time"
        if effort.fetching > _SLOW_FETCHING * effort.acting:
            return "weights", (
                f"Getting weights is the limit: it takes {effort.fetching / effort.acting:.0%} of "
                f"the actors' working time, and {waits}. Raise the chart's weights.replicas, "
                "or actors.envs_per_actor so that each copy serves more steps."
            )
        if config.algo.max_lag is None:
            return self._following_limit(actors, needed, waits, cause_of_rest)
        # While a batch is trained on, there is credit for `max_lag` more.
        chunks_in_batch = config.algo.batch_envs / config.actors.envs_per_actor
        lag = max(math.ceil(needed / chunks_in_batch), config.algo.max_lag + 1)
        working = effort.acting / self._actor_seconds
        if config.algo.is_synchronous:
            return self._synchronous_limit(actors, busy)
        if actors >= config.most_busy_actors or (working < _BUSY and actors >= needed):
            return "max_lag", (
                f"The bound on lag is the limit: {waits}, and actors wait for credit "
                f"{max(0, 1 - working):.0%} of the time. Raise algo.max_lag to {lag}, or raise "
                f"algo.batch_steps; then {enough}."
            )
        also = f", and algo.max_lag to {lag}" if needed > config.most_busy_actors else ""
        return "actors", (
            f"The actors are the limit: {waits}, and {enough}. "
            f"Raise actors.count to {max(needed, actors + 1)}{also}."
        )

    def _following_limit(
        self, actors: int, needed: int, waits: str, cause_of_rest: str
    ) -> tuple[str, str]:
        """As `_limit`, when the lag follows the actors."""
        most = self._config.most_busy_actors
        if actors >= most or cause_of_rest == "lag":
            return "max_lag", (
                f"The lag is the limit: {waits}, but it can't learn well from more actors. "
                "Lower actors.envs_per_actor, or raise algo.batch_steps."
            )
        wanted = min(max(needed, actors + 1), most)
        return "actors", f"The actors are the limit: {waits}. Raise actors.count to {wanted}."

    def _synchronous_limit(self, actors: int, busy: float) -> tuple[str, str]:
        """As `_limit`, when actors and learner take turns. The slower side is the bottleneck."""
        turns = f"Actors and learner take turns, and the learner works {busy:.0%} of the time."
        if busy >= 0.5:
            return "learner", (
                f"The learner is the limit. {turns} Give it a GPU (learner.device) or more CPUs "
                "(learner.threads), or lower algo.epochs."
            )
        room = actors < self._config.most_busy_actors
        change = (
            "Raise actors.count" if room else "Lower actors.envs_per_actor and raise actors.count"
        )
        return "actors", f"The actors are the limit. {turns} {change}."


class RestingNotice:
    """Says once for each cause that more actors can't help, if the user has asked for them."""

    def __init__(self, config: Config) -> None:
        self._count = config.actors.count
        self._cause = ""
        self._since = 0.0
        self._told: set[str] = set()

    def note(self, seconds: float, actors: int, pace: Pace | None, are_actors_here: bool) -> None:
        """Takes the state at `seconds` into the run. A cause must last before it is told."""
        have_all_started = self._count is not None and actors >= self._count
        is_asked_for = have_all_started or not are_actors_here
        if not (pace and is_asked_for and actors - pace.working_actors >= _FEWEST_RESTING):
            self._cause = ""
        elif pace.limit != self._cause:
            self._cause = pace.limit
            self._since = seconds
        elif pace.limit not in {"", *self._told} and seconds - self._since >= _LASTING_SECONDS:
            self._told.add(pace.limit)
            log.warning("%s", _describe_rest(actors, pace))


def _describe_rest(actors: int, pace: Pace) -> str:
    why = _WHY_ACTORS_REST[pace.limit]
    return f"only {pace.working_actors} of the {actors} actors work at a time, because {why}"


def warn_of_ended_schedules(config: Config, before: Config, saved: Progress) -> None:
    """Warns if a resumed run starts past a schedule's last point, or is extended beyond it."""
    for key, schedule in config.algo.schedules().items():
        if not isinstance(schedule, tuple) or len(schedule) == 1:
            continue
        end, value = schedule[-1]
        was_enough = before.stop.steps is not None and before.stop.steps <= end
        is_extended = was_enough and (config.stop.steps is None or config.stop.steps > end)
        if saved.env_steps >= end or is_extended:
            effect = ", so nothing more will be learned" if key == "lr" and not value else ""
            log.warning(
                f"the schedule of algo.{key} ends at {end:,} steps, and this run goes on past it "
                f"from {saved.trained_steps:,}. Beyond its end it stays at {value:g}{effect}; "
                f"set algo.{key} to change that"
            )


def warn_if_no_update(algo: AlgoConfig, start: Progress, end: Progress, skipped: int) -> None:
    """Warns, with the likely reason, if this incarnation made no gradient update."""
    if end.updates > start.updates:
        return
    steps = end.env_steps - start.env_steps
    if skipped:
        reason = "every loss or gradient was not finite"
    elif not steps:
        reason = "no actor sent any steps in time; raise stop.seconds, or lower algo.unroll_steps"
    elif end.batches == start.batches:
        reason = (
            f"it got {steps:,} steps, and a batch needs {algo.batch_steps:,}; lower "
            "algo.batch_steps, or train for longer"
        )
    elif (needed := getattr(algo, "replay_start_steps", 0)) and steps < needed + algo.batch_steps:
        reason = (
            f"it got {steps:,} steps, and updates begin at {needed:,}; lower "
            "algo.replay_start_steps, or train for longer"
        )
    else:
        reason = f"{algo.name} made no minibatch from its {steps:,} steps; train for longer"
    since = " since it resumed" if start.env_steps else ""
    log.warning("the run made no update%s: %s", since, reason)
