"""Where a local run's servers listen, and how actors reach them and authenticate."""

import secrets
import shlex
from dataclasses import replace
from typing import NamedTuple, Self

from pronk.errors import InputError
from pronk.local.ports import Ports
from pronk.service.address import Address
from pronk.service.security import TOKEN_VARIABLE, Security


class Network(NamedTuple):
    """The learner's and the weight store's addresses, as they listen and as they are reached."""

    listening: tuple[Address, Address]
    learner: Address
    store: Address
    security: Security
    invitation: str = ""
    """The command for an actor on another machine."""

    @classmethod
    def private(cls, ports: Ports, token: str | None) -> Self:
        """Returns a network on free loopback ports, with a new token if none is given."""
        both = ports.take(), ports.take()
        return cls(both, *both, Security(token or _new_token()))

    @classmethod
    def open(cls, listen: str, advertise: str | None, given: Security, ports: Ports) -> Self:
        """Returns a network for `--listen`. The weight store has the next port, or a free one.

        A token is generated unless the user gave one, or chose mutual TLS or `--insecure`.
        """
        learner = Address.parse(listen)
        if not listen.rpartition(":")[0]:
            raise InputError(f"--listen needs a host too, like 0.0.0.0:{learner.port}")
        if learner.port == 2**16 - 1:
            raise InputError(f"--listen needs a port from 0 to 65534, not {learner.port}")
        listening = learner, learner._replace(port=learner.port + 1)
        if not learner.port:
            listening = ports.take(learner.host), ports.take(learner.host)
        host = advertise or learner.reachable_host()
        learner, store = (address._replace(host=host) for address in listening)
        if not learner.resolve():
            raise InputError(f"there is no host {host!r}")
        if listening[0].is_loopback() and not learner.is_loopback():
            raise InputError(f"no other machine can reach {listening[0]}; change --listen")
        is_settled = given.token or given.mutual or given.insecure
        security = given if is_settled else replace(given, token=_new_token())

        words = ["pronk-actor", "--learner", shlex.quote(str(learner)), "--threads", "1"]
        if security.token:  # A token that the user supplied is kept out of logs.
            words.insert(0, f"{TOKEN_VARIABLE}={'YOUR_TOKEN' if given.token else security.token}")
        words += ["--tls-ca", "FILE"] * security.uses_tls
        words += ["--tls-cert", "FILE", "--tls-key", "FILE"] * security.mutual
        if security.server_name:
            words += ["--tls-server-name", shlex.quote(security.server_name)]
        return cls(listening, learner, store, security, " ".join(words))


def _new_token() -> str:
    return secrets.token_urlsafe(32)
