"""The actor's loop."""

import logging
import time
from contextlib import closing

import torch

from pronk.config.run import Config
from pronk.data.seeds import Purpose, derive_seeds, seed_global_generators
from pronk.envs.calls import Calls
from pronk.envs.interface import Envs
from pronk.envs.lookup import find_env
from pronk.envs.making import make_envs
from pronk.envs.watchdog import watching
from pronk.errors import StopSignal
from pronk.host.allocator import release_freed_memory
from pronk.models.weights import state_reader
from pronk.service.address import Address
from pronk.service.metrics import timed
from pronk.service.security import Security
from pronk.wire.chunks import encode_chunk
from pronk_actor import metrics
from pronk_actor.evaluator import Evaluator
from pronk_actor.learner_link import ForgottenError, LearnerLink, Registration
from pronk_actor.rollout import Rollout
from pronk_actor.weights_link import WeightsLink

log = logging.getLogger(__name__)

_NAP_SECONDS = 5.0


def act(address: Address, security: Security, threads: int, *, stay: bool) -> None:
    """Works for the learner, through all its restarts, until it says that the run has finished."""
    torch.set_flush_denormal(True)
    slot = None
    while True:
        with closing(LearnerLink(address, security)) as learner:
            registration = learner.register(slot)
            slot = registration.slot
            try:
                _act_as_registered(learner, registration, security, threads)
            except ForgottenError:
                log.info("the learner no longer knows this actor; registering again")
                continue
            except StopSignal:
                raise
            except (Exception, SystemExit) as error:
                learner.report(error)
                raise
        if not stay:
            return
        log.info("sleeping until the run goes on")
        time.sleep(_NAP_SECONDS)


def _act_as_registered(
    learner: LearnerLink, registration: Registration, security: Security, threads: int
) -> None:
    config, identity, slot, weights_address = registration
    count, owner = config.actors.envs_per_actor, (identity.incarnation, identity.number)
    with (
        watching("pronk-actor", config.env, learner.report) as calls,
        closing(_seeded_envs(config, owner, threads, slot * count, calls)) as envs,
    ):
        rollout = Rollout(
            config,
            envs,
            env_seeds=derive_seeds(config.seed, Purpose.ENVIRONMENTS, *owner, count=count),
            action_seed=derive_seeds(config.seed, Purpose.ACTIONS, *owner).item(),
            number=identity.number,
        )
        release_freed_memory()
        read_state = state_reader(rollout.agent.network)
        with (
            closing(WeightsLink(weights_address, security, read_state)) as weights,
            closing(Evaluator(config, envs.spaces, learner, threads, calls)) as evaluator,
        ):
            for grant in learner.grants(identity, rollout.agent.spaces):
                if (fetched := weights.fetch(grant)) is None:
                    learner.decline()
                    continue
                chunk, episodes = rollout.next_chunk()
                with timed(metrics.ENCODING):
                    learner.send(encode_chunk(chunk, episodes), *fetched)
                with timed(metrics.EVALUATING):
                    evaluator.advance(grant.candidate)


def _seeded_envs(
    config: Config, owner: tuple[int, int], threads: int, first_index: int, calls: Calls
) -> Envs:
    """Seeds the global generators for this actor, and makes its environments."""
    seed_global_generators(config.seed, Purpose.ENVIRONMENTS, *owner, 0)
    calls.begin("reset")
    find_env(config.env.id)
    # Again, since a module that seeds them when it is imported would make all actors alike.
    seed_global_generators(config.seed, Purpose.ENVIRONMENTS, *owner, 1)
    envs = make_envs(config.env, config.actors.envs_per_actor, threads, first_index, calls)
    calls.end()
    return envs
