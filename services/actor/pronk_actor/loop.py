"""The actor's loop."""

import logging
import time
from contextlib import closing

import torch

from pronk.algorithms import build_algorithm
from pronk.envs.making import make_envs
from pronk.seeds import Purpose, derive_seeds
from pronk.service.address import Address
from pronk.service.metrics import timed
from pronk.service.security import Security
from pronk.wire.chunks import encode_chunk
from pronk_actor import metrics
from pronk_actor.learner_link import ForgottenError, LearnerLink
from pronk_actor.rollout import Rollout
from pronk_actor.weights_link import WeightsLink

log = logging.getLogger(__name__)

_NAP_SECONDS = 5.0


def act(address: Address, security: Security, threads: int, *, stay: bool) -> None:
    """Works for the learner, through all its restarts, until it says that the run has finished."""
    torch.set_flush_denormal(True)
    while True:
        try:
            with closing(LearnerLink(address, security)) as learner:
                _act_as_registered(learner, security, threads)
        except ForgottenError:
            log.info("the learner has restarted; registering again")
            continue
        if not stay:
            return
        log.info("sleeping until the run goes on")
        time.sleep(_NAP_SECONDS)


def _act_as_registered(learner: LearnerLink, security: Security, threads: int) -> None:
    config, identity, weights_address = learner.register()
    count, owner = config.actors.envs_per_actor, (identity.incarnation, identity.number)
    with closing(make_envs(config.env, count, threads)) as envs:
        network = build_algorithm(config, envs.spaces).network
        rollout = Rollout(
            envs,
            network,
            config.algo.unroll_steps,
            env_seeds=derive_seeds(config.seed, Purpose.ENVIRONMENTS, *owner, count=count),
            action_seed=derive_seeds(config.seed, Purpose.ACTIONS, *owner).item(),
        )
        with closing(WeightsLink(weights_address, security, network.state_dict())) as weights:
            for grant in learner.grants(identity, envs.spaces):
                if (fetched := weights.fetch(grant)) is None:
                    learner.decline()
                    continue
                chunk, episodes = rollout.next_chunk()
                with timed(metrics.ENCODING):
                    learner.send(encode_chunk(chunk, episodes), *fetched)
