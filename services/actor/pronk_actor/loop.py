"""The actor's loop: wait for a grant, fetch weights, collect a chunk and send it.

A chunk is `algo.unroll_steps` steps of each of the actor's environments. A grant is the learner's
permission to collect one chunk, and it names the oldest weights that may be used. The actor idles
between grants, which is how the learner bounds the policy lag (see pronk_learner/ingest/credit.py).

`act` keeps the actor registered, and `_collect_chunks` is the loop itself.
"""

import logging
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cache
from typing import TYPE_CHECKING

import wrapt

from pronk.config.agent_checks import check_agents
from pronk.config.algo import ReplayConfig
from pronk.config.run import Config
from pronk.data.seeds import Purpose, derive_seeds, seed_global_generators
from pronk.envs.attributes import Attributes
from pronk.envs.checks.calls import Calls
from pronk.envs.checks.watchdog import watching
from pronk.envs.factories import takes_index
from pronk.envs.lookup import find_env
from pronk.envs.making import AnyEnvs, make_envs
from pronk.errors import StopSignal
from pronk.runtime.address import Address
from pronk.runtime.metrics import timed
from pronk.runtime.security import Security
from pronk.v1.learner_service_pb2 import Check
from pronk.wire.chunks import encode_chunk
from pronk_actor import metrics
from pronk_actor.evaluator import Evaluator
from pronk_actor.hindsight import Hindsight
from pronk_actor.indexes import SlotTakenError, holding_indexes
from pronk_actor.learner_link import LearnerLink, Registration, UnknownActorError
from pronk_actor.players import PlayerSource, explaining_missing_torch
from pronk_actor.rollout import Seeds
from pronk_actor.weights_link import GrantedWeights, WeightsLink
from pronk_actor.worker import Worker

if TYPE_CHECKING:
    from pronk_actor.clients.gateway import Gateway

log = logging.getLogger(__name__)

_SLEEP_SECONDS_AFTER_FINISH = 5.0
_SECONDS_FOR_FIRST_CHUNKS = 0.5, 0.5


def act(
    address: Address,
    security: Security,
    threads: int,
    serve: str = "",
    *,
    shares_port: bool = False,
    stay: bool,
) -> None:
    """Collects chunks for the learner at `address` until the run finishes.

    When the learner restarts, the actor registers again and makes new environments. With `stay`, it
    also does so after the run has finished, in case the run is extended. If the run has clients,
    it listens for them at `serve`.
    """
    wrapt.register_post_import_hook(lambda torch: torch.set_flush_denormal(True), "torch")
    with ExitStack() as stack:

        @cache
        def gateway() -> "Gateway":
            from pronk_actor.clients.gateway import opening_gateway

            return stack.enter_context(opening_gateway(serve, security, shares_port=shares_port))

        if serve:  # A new run is planned only once a client has come.
            gateway()
        _stay_registered(address, security, threads, gateway, stay=stay)


def _stay_registered(
    address: Address,
    security: Security,
    threads: int,
    gateway: Callable[[], "Gateway"],
    *,
    stay: bool,
) -> None:
    slot = None  # The slot sets the environments' indexes, so we ask for the same one each time.
    taken_slots: list[int] = []
    while True:
        with closing(LearnerLink(address, security)) as learner, explaining_missing_torch():
            registration = learner.register(slot, taken_slots)
            slot = registration.slot
            metrics.RUN_FINISHED.set(0)
            try:
                if registration.config.has_clients:
                    from pronk_actor.clients.loop import serve_clients

                    serve_clients(learner, registration, security, threads, gateway())
                elif registration.config.has_env:
                    _collect_chunks(learner, registration, security, threads)
                else:
                    log.info("the run has no environment, so an actor has nothing to do")
            except UnknownActorError:
                log.info("the learner no longer knows this actor; registering again")
                continue
            except SlotTakenError:
                log.info("a process here still uses slot %d; asking for another", slot)
                taken_slots.append(slot)
                continue
            except StopSignal:
                raise
            except (Exception, SystemExit) as error:
                learner.report(error)
                raise
        if not stay:
            return
        metrics.RUN_FINISHED.set(1)
        log.info("sleeping until the run goes on")
        time.sleep(_SLEEP_SECONDS_AFTER_FINISH)


def _collect_chunks(
    learner: LearnerLink, registration: Registration, security: Security, threads: int
) -> None:
    """Makes the environments, then answers each grant with a chunk until the run finishes."""
    config, identity, slot, weights_address, *_ = registration
    seed_key = identity.incarnation, identity.number
    attributes = Attributes(config.env)
    first_index, first_evaluation_index = config.first_env_indexes(slot)
    hindsight = None
    if isinstance(config.algo, ReplayConfig) and config.algo.hindsight:
        hindsight = Hindsight(derive_seeds(config.seed, Purpose.ACTIONS, *seed_key, 0).item())
    with (
        # A stop signal inside a gRPC call can make its channel's close hang, so that comes last.
        ExitStack() as links,
        watching("pronk-actor", config.env, learner.report) as calls,
        _import_envs(learner, registration, calls),
        closing(
            _make_seeded_envs(config, seed_key, threads, first_index, calls, hindsight, attributes)
        ) as envs,
    ):
        check_agents(config, envs.spaces)
        seeds = Seeds.derived(config, identity)
        first = envs.reset(seeds.envs)  # The spaces are complete only after a reset.
        players = PlayerSource(config, envs.spaces, learner, threads)
        worker = Worker(config, envs, players, first, seeds)
        time_limits = iter(_time_limits(config))
        weights = (
            GrantedWeights(players.load)
            if config.reproducible
            else WeightsLink(weights_address, security, players.load)
        )
        links.callback(weights.close)
        evaluator = Evaluator(
            config, envs, players, learner, threads, calls, first_evaluation_index
        )
        with closing(evaluator):
            for grant in learner.grants(identity, players.spaces, attributes.names):
                attributes.update(grant.attributes_json)
                evaluator.attributes.update(grant.attributes_json)
                if isinstance(grant, Check):
                    if grant.is_checkpoint:
                        evaluator.advance(grant.candidate, to_the_end=True)
                    elif evaluator.check_goal(grant):  # It has used the environments and the team.
                        worker.restart(Seeds.derived(config, identity, grant.env_steps))
                        weights.forget()
                    continue
                if grant.is_in_float32 and players.use_float32():
                    worker.restart(Seeds.derived(config, identity, grant.oldest.batches))
                    weights.forget()
                if not players.for_training() or not (fetched := weights.fetch(grant)):
                    learner.decline()  # Something hasn't arrived; we retry at the next grant.
                    continue
                chunk, episodes = worker.collect(grant, next(time_limits, math.inf))
                if hindsight:
                    hindsight.relabel(chunk)
                with timed(metrics.ENCODING):
                    learner.send(encode_chunk(chunk, episodes), *fetched)
                # A grant may also name a checkpoint for this actor to evaluate between chunks.
                with timed(metrics.EVALUATING):
                    evaluator.advance(grant.candidate)


def _time_limits(config: Config) -> tuple[float, ...]:
    """Returns the most seconds that each of the first chunks may take.

    If batches wait for every chunk, a slow actor holds up the rest until the learner has timed it.
    """
    holds_up_others = config.algo.waits_for_slow_actors and config.actors.count != 1
    return _SECONDS_FOR_FIRST_CHUNKS if holds_up_others and not config.reproducible else ()


def _import_envs(
    learner: LearnerLink, registration: Registration, calls: Calls
) -> AbstractContextManager[None]:
    """Imports the environments' modules, and returns a context in which they may be made."""
    config, identity, *_ = registration
    seed_key = identity.incarnation, identity.number
    seed_global_generators(config.seed, Purpose.ENVIRONMENTS, *seed_key, 0)
    calls.begin("reset")
    tasks = *config.env.each_task().values(), *config.evaluation_env.each_task().values()
    needs_indexes = [takes_index(find_env(task.id)) for task in tasks]
    calls.end()
    return holding_indexes(learner, registration) if any(needs_indexes) else nullcontext()


def _make_seeded_envs(
    config: Config,
    seed_key: tuple[int, int],
    threads: int,
    first_index: int,
    calls: Calls,
    hindsight: Hindsight | None,
    attributes: Attributes,
) -> AnyEnvs:
    """Seeds the global generators for this actor, and makes its environments."""
    # Seed again: if the environment's module set a seed on import, all actors would be alike.
    seed_global_generators(config.seed, Purpose.ENVIRONMENTS, *seed_key, 1)
    count, each = config.actors.envs_per_actor, hindsight.rewards.notice if hindsight else None
    adapts = not config.reproducible  # Timing decides whether the environments move to threads.
    envs = make_envs(
        config.env,
        count,
        threads,
        first_index,
        calls,
        each,
        attributes=attributes,
        may_restart=adapts,
        reads_state=config.model.central_critic and not isinstance(config.algo, ReplayConfig),
    )
    calls.end()
    return envs
