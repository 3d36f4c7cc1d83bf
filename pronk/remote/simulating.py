"""`pronk connect`: runs a batch of environments as one client, with no network of its own."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pronk.config.env import EnvConfig
from pronk.data.nesting import Parts
from pronk.data.spaces import Array, shape_of
from pronk.envs.episodes import EpisodeStats
from pronk.envs.interface import Envs, Step
from pronk.remote.connection import Connection
from pronk.v1 import policy_service_pb2 as pb
from pronk.wire.play import encode_client_spaces, write_raw


def simulate(
    connection: Connection, config: EnvConfig, envs: Envs, seeds: Array, hello: pb.Hello
) -> Iterator[float]:
    """Plays until the connection raises, and yields each episode's return."""
    observations = envs.reset(seeds)
    hello.spaces.CopyFrom(encode_client_spaces(envs.spaces))
    connection.greet(hello)
    leaves = envs.spaces.parts().actions
    actions = {name: np.zeros((len(seeds), *shape_of(x)), x.dtype) for name, x in leaves.items()}
    stats = EpisodeStats(len(seeds))
    info_keys = [*config.metrics, "is_success"]

    request = pb.PlayRequest()
    for env in range(len(seeds)):
        _add(request, env, pb.STEP_KIND_FIRST, observations)
    while True:
        # An environment that is about to reset keeps its last action, which it ignores.
        for env, action in connection.exchange(request).items():
            for name, value in action.items():
                actions[name][env] = value
        step = envs.step({name: x.copy() for name, x in actions.items()})
        request = _request(step, info_keys)
        rows = (x[None] for x in (step.rewards, step.valid, step.finished, step.info))
        yield from stats.add(*rows).returns.tolist()


def _request(step: Step, info_keys: Sequence[str]) -> pb.PlayRequest:
    request = pb.PlayRequest()
    for env in range(len(step.valid)):
        if step.valid[env]:
            kind = _kind(step, env)
            has_reset = kind == pb.STEP_KIND_TRUNCATED and step.reset[env]
            observations = step.final_observations if has_reset else step.observations
            assert observations
            message = _add(request, env, kind, observations)
            message.reward = step.rewards[env]
            if step.finished[env]:
                info = zip(info_keys, step.info[env].tolist(), strict=True)
                message.info.update({key: x for key, x in info if not math.isnan(x)})
        if step.reset[env]:
            _add(request, env, pb.STEP_KIND_FIRST, step.observations)
    return request


def _kind(step: Step, env: int) -> pb.StepKind.ValueType:
    if step.finished[env]:
        return pb.STEP_KIND_TERMINATED if step.terminated[env] else pb.STEP_KIND_TRUNCATED
    return pb.STEP_KIND_LIFE_LOST if step.terminated[env] else pb.STEP_KIND_NEXT


def _add(
    request: pb.PlayRequest, env: int, kind: pb.StepKind.ValueType, observations: Parts
) -> pb.Step:
    step = request.steps.add(env=env, kind=kind)
    if kind != pb.STEP_KIND_TERMINATED:
        write_raw(step.observation, observations, env)
    return step
