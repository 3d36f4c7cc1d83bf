"""The loop of an actor whose environments are in clients. ../loop.py explains grants and chunks.

Clients are answered only while the actor holds a grant or checks a goal. So a learner that falls
behind slows them down, as it would slow environments in the actor.
"""

import logging
import time
from contextlib import closing

import numpy as np

from pronk.config.run import Config
from pronk.data.seeds import Purpose, derive_seeds
from pronk.errors import RunError
from pronk.host.resources import usable_memory
from pronk.recipes.observing import unroll_bytes
from pronk.remote.moves import MOST_ENVS
from pronk.runtime.metrics import timed
from pronk.runtime.security import Security
from pronk.v1.learner_service_pb2 import Check
from pronk.v1.version_pb2 import Version
from pronk.wire.chunks import encode_chunk
from pronk_actor import metrics
from pronk_actor.clients.checking import ClientCheck
from pronk_actor.clients.gateway import Gateway
from pronk_actor.clients.rollout import ClientRollout
from pronk_actor.clients.shared_player import SharedPlayer
from pronk_actor.learner_link import LearnerLink, Registration, UnknownActorError
from pronk_actor.players import PlayerSource
from pronk_actor.rollout import Seeds
from pronk_actor.weights_link import WeightsLink

log = logging.getLogger(__name__)

_SECONDS_FOR_A_GRANT = 0.5
"""A grant that has not led to a chunk by then is given back, and the next has newer weights."""
_SECONDS_BETWEEN_REQUESTS = 1.0
_SECONDS_WITHOUT_CLIENTS = 10.0
_SHARE_OF_MEMORY_FOR_UNROLLS = 0.25


def serve_clients(
    learner: LearnerLink,
    registration: Registration,
    security: Security,
    threads: int,
    gateway: Gateway,
) -> None:
    """Answers each grant with a chunk of the clients' steps, until the run finishes."""
    config = registration.config
    spaces = gateway.join(config, registration.spaces)
    if not spaces:  # The learner may have heard of them from another actor by now.
        raise UnknownActorError
    players = PlayerSource(config, spaces, learner, threads)
    room = _SHARE_OF_MEMORY_FOR_UNROLLS * usable_memory()
    fitting = int(room // unroll_bytes(players.spaces, config.algo.unroll_steps))
    gateway.server.most_episodes = max(1, min(fitting, MOST_ENVS))
    with closing(WeightsLink(registration.weights_address, security, players.load)) as weights:
        try:
            _answer_grants(learner, registration, players, weights, gateway)
        except RunError as error:
            if registration.spaces is None and "spaces:" in str(error):
                raise UnknownActorError from None  # Another actor's first client came sooner.
            raise
    gateway.finish()


def _answer_grants(
    learner: LearnerLink,
    registration: Registration,
    players: PlayerSource,
    weights: WeightsLink,
    gateway: Gateway,
) -> None:
    config, identity = registration.config, registration.identity
    rollout = None
    checks = _GoalChecks(config, learner, players, gateway)
    for grant in learner.grants(identity, players.spaces, ()):
        if isinstance(grant, Check):
            checks.advance(grant)
            continue
        if not (team := players.for_training()) or not (fetched := weights.fetch(grant)):
            learner.decline()
            continue
        version, fetch_seconds = fetched
        if not rollout:
            seeds = Seeds.derived(config, identity)
            rollout = ClientRollout(config, team.players[0], seeds)
        rollout.version = version.batches

        with timed(metrics.STEPPING):
            gateway.answer(rollout, rollout.has_chunk, _SECONDS_FOR_A_GRANT)
        if not rollout.has_chunk():
            learner.decline()
            continue
        with timed(metrics.ENCODING):
            chunk, episodes, oldest = gateway.call(rollout.take_chunk)
            version = Version(run=version.run, incarnation=version.incarnation, batches=oldest)
            learner.send(encode_chunk(chunk, episodes), version, fetch_seconds)


class _GoalChecks:
    """Plays a check for a moment at each of the learner's requests, which it repeats."""

    def __init__(
        self, config: Config, learner: LearnerLink, players: PlayerSource, gateway: Gateway
    ) -> None:
        self._config = config
        self._learner = learner
        self._players = players
        self._gateway = gateway
        self._candidate = ""
        self._check: ClientCheck | None = None
        self._had_clients_at = 0.0

    def advance(self, request: Check) -> None:
        # An actor that takes over another's share is asked for both, and plays one at a time.
        if not self._check or (request.candidate != self._candidate and self._check.is_over()):
            self._candidate = request.candidate
            self._check = self._begin(request)
            self._had_clients_at = time.monotonic()
        if not (check := self._check):
            return
        if not check.is_over():
            with timed(metrics.EVALUATING):
                self._gateway.answer(check, check.is_over, _SECONDS_BETWEEN_REQUESTS)
        if check.is_over():
            self._learner.report_evaluation(self._candidate, check.returns, [])
        elif self._gateway.server.has_streams:
            self._had_clients_at = time.monotonic()
        elif time.monotonic() - self._had_clients_at > _SECONDS_WITHOUT_CLIENTS:
            log.info("leaving the check of the goal to an actor that has clients")
            raise UnknownActorError

    def _begin(self, request: Check) -> ClientCheck | None:
        """Returns None if the learner didn't answer."""
        weights = self._learner.candidate_weights(request.candidate)
        team = self._players.for_evaluation()
        if weights is None or team is None:
            return None
        team.load(weights)
        rules = self._config.evaluation
        key = request.env_steps, request.share
        seed = derive_seeds(self._config.seed, Purpose.VALIDATION, *key).item()
        places = np.ones(team.seats)
        player = SharedPlayer(team.players[0], places, None if rules.deterministic else seed)
        return ClientCheck(player, request.episodes, rules.max_episode_steps)
