"""Prepares the learner's answers to GetGraphs."""

import logging

from pronk.acting.player import reason_for_torch
from pronk.acting.tracing import plain_copy, trace_policy
from pronk.config.run import Config
from pronk.data.spaces import Spaces
from pronk.graphs.nodes import UntraceableError
from pronk.models.policy_network import PolicyNetwork
from pronk.v1.learner_service_pb2 import GetGraphsResponse

log = logging.getLogger(__name__)

GraphAnswers = dict[bool, GetGraphsResponse]
"""The answers, by whether they are for evaluation."""


def graph_answers(config: Config, spaces: Spaces, network: PolicyNetwork) -> GraphAnswers:
    """Traces a copy of `network` at the size of a chunk, and at that of any evaluation."""
    sizes = {False: (config.actors.envs_per_actor, config.algo.unroll_steps)}
    if config.evaluation.every_seconds:
        sizes[True] = config.evaluation_envs(), 1
    if not (reason := reason_for_torch(config)):
        policy = config.connectors, spaces.env, [plain_copy(network)]
        try:
            return {
                key: GetGraphsResponse(graphs=trace_policy(*policy, *size))
                for key, size in sizes.items()
            }
        except UntraceableError as error:
            reason = str(error)
            log.info("actors will use torch, since the policy can't be traced: %s", reason)
    return dict.fromkeys(sizes, GetGraphsResponse(reason=reason))
