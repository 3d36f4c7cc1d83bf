"""Traces the learner's answers to GetGraphs, and the graphs that checkpoints hold."""

import logging
from collections.abc import Sequence

from pronk.accel.nodes import UntraceableError
from pronk.acting.player import reason_for_torch, users_components
from pronk.acting.step import PolicyStep
from pronk.acting.torch_inference import graph_if_any
from pronk.acting.tracing import plain_copy, trace_policy
from pronk.config.algo import OffPolicyConfig
from pronk.config.run import Config
from pronk.data.spaces import Spaces
from pronk.models.policy_network import PolicyNetwork
from pronk.v1.graphs_pb2 import PolicyGraphs
from pronk.v1.learner_service_pb2 import GetGraphsResponse

log = logging.getLogger(__name__)

GraphAnswers = dict[bool, GetGraphsResponse]
"""The answers, by whether they are for evaluation."""


def graph_answers(config: Config, spaces: Spaces, *networks: PolicyNetwork) -> GraphAnswers:
    """Traces a copy of each network at the size of a chunk, and at that of any evaluation."""
    is_game = bool(spaces.env.agents)
    steps = 1 if is_game or config.has_clients else config.algo.unroll_steps
    sizes = {False: (config.actors.envs_per_actor, steps, _precision(config))}
    if config.evaluation.is_on and not is_game:
        sizes[True] = config.evaluation_envs(), 1, "float32"
    reason = reason_for_torch(config)
    if not reason:
        try:
            policies = _steps(config, spaces, networks)
            return {
                for_evaluation: _answer(spaces, [trace_policy(x, *size) for x in policies])
                for for_evaluation, size in sizes.items()
            }
        except UntraceableError as error:
            reason = str(error)
            log.info("actors will use torch, since the policy can't be traced: %s", reason)
    return dict.fromkeys(sizes, GetGraphsResponse(reason=reason))


def step_graphs(config: Config, spaces: Spaces, *networks: PolicyNetwork) -> list[bytes]:
    """Returns the graphs with which a checkpoint's policies load without torch."""
    if users_components(config):
        return []
    return [graph_if_any(config, step) for step in _steps(config, spaces, networks)]


def _steps(config: Config, spaces: Spaces, networks: Sequence[PolicyNetwork]) -> list[PolicyStep]:
    return [
        PolicyStep(config, own, network=plain_copy(network))
        for own, network in zip(spaces.env.each_policy(), networks, strict=True)
    ]


def _answer(spaces: Spaces, each: list[PolicyGraphs]) -> GetGraphsResponse:
    return (
        GetGraphsResponse(by_policy=each)
        if spaces.env.agents
        else GetGraphsResponse(graphs=each[0])
    )


def _precision(config: Config) -> str:
    """On-policy algorithms expect a first ratio of 1, so `auto` never quantises for them.

    Nor does it for clients, whose chunks the learner can't audit.
    """
    precision = config.actors.precision
    is_on_policy = config.algo.is_synchronous or not isinstance(config.algo, OffPolicyConfig)
    is_exact = is_on_policy or config.has_clients
    return "float32" if precision == "auto" and is_exact else precision
