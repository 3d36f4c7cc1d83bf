"""Learns what a run's clients are like from an actor that they have connected to."""

import json
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from pronk.config.env import EnvConfig
from pronk.config.remote import REMOTE
from pronk.data.spaces import EnvSpaces
from pronk.launch.local.probe import Probe
from pronk.recipes.facts import Registration, Shared, Trial
from pronk.remote.connection import Connection
from pronk.runtime.address import Address
from pronk.runtime.security import Security
from pronk.v1 import policy_service_pb2 as pb
from pronk.v1.policy_service_pb2_grpc import PolicyServiceStub
from pronk.wire.play import decode_client_spaces


class Entrance(NamedTuple):
    """How to reach the actors as a client."""

    address: Address
    security: Security
    check: Callable[[], None] = lambda: None
    """Raises if the actor has died."""


class Inspector:
    """An `EnvInspector` that asks an actor about `env.id=remote`, and the probe about any other."""

    def __init__(self, probe: Probe, open_entrance: Callable[[], Entrance]) -> None:
        """`open_entrance` is called only if there is something to ask."""
        self._probe = probe
        self._open_entrance = open_entrance
        self._entrance: Entrance | None = None

    def exists(self, env_id: str) -> bool:
        return env_id == REMOTE or self._probe.exists(env_id)

    def find(self, config: EnvConfig, also_suggest: list[str]) -> Registration:
        if config.id != REMOTE:
            return self._probe.find(config, also_suggest)
        hello = self._describe().hello
        goal = hello.goal if hello.HasField("goal") else None
        return Registration(reward_threshold=goal, time_limit=hello.max_episode_steps or None)

    def spaces(self, config: EnvConfig) -> EnvSpaces:
        if config.id != REMOTE:
            return self._probe.spaces(config)
        return decode_client_spaces(self._describe().hello.spaces)

    def spaces_after_reset(self, config: EnvConfig) -> EnvSpaces:
        return (
            self.spaces(config) if config.id == REMOTE else self._probe.spaces_after_reset(config)
        )

    def trial(self, config: EnvConfig) -> Trial:
        if config.id != REMOTE:
            return self._probe.trial(config)
        return Trial(**json.loads(self._describe(with_trial=True).trial_json))

    def shared(self, config: EnvConfig) -> Shared:
        return "nothing" if config.id == REMOTE else self._probe.shared(config)

    def _describe(self, *, with_trial: bool = False) -> pb.DescribeResponse:
        """Waits for as long as there is no client."""
        entrance = self._entrance = self._entrance or self._open_entrance()

        def ask(stub: PolicyServiceStub) -> pb.DescribeResponse:
            entrance.check()
            return stub.Describe(pb.DescribeRequest(with_trial=with_trial))

        with closing(Connection(entrance.address, entrance.security)) as connection:
            return connection.call(ask)
