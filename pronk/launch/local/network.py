"""Where a local run's servers listen, and how actors reach them and authenticate."""

import os
import secrets
import shlex
import socket
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote

from pronk.errors import InputError
from pronk.runtime.address import LOOPBACK, Address
from pronk.runtime.security import TOKEN_VARIABLE, Security


class Ports:
    """Reserves free ports. On Linux each is held until `close`, even while a service restarts."""

    def __init__(self) -> None:
        self._holders: list[socket.socket] = []

    def take(self, host: str = LOOPBACK) -> Address:
        # A socket that is bound but not listening reserves the port, yet lets a server bind it.
        holder = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        self._holders.append(holder)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            holder.bind((host, 0))
        except OSError as error:
            raise InputError(f"can't listen on {host}: {error.strerror}") from None
        address = Address(host, holder.getsockname()[1])
        if sys.platform != "linux":
            holder.close()
        return address

    def close(self) -> None:
        for holder in self._holders:
            holder.close()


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
        return cls(both, *both, Security(token or new_token()))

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
        security = given if is_settled else replace(given, token=new_token())

        words = ["pronk-actor", "--learner", shlex.quote(str(learner)), "--threads", "1"]
        if security.token:  # A token that the user supplied is kept out of logs.
            words.insert(0, f"{TOKEN_VARIABLE}={'YOUR_TOKEN' if given.token else security.token}")
        words += ["--tls-ca", "FILE"] * security.uses_tls
        words += ["--tls-cert", "FILE", "--tls-key", "FILE"] * security.mutual
        if security.server_name:
            words += ["--tls-server-name", shlex.quote(security.server_name)]
        return cls(listening, learner, store, security, " ".join(words))


def new_token() -> str:
    return secrets.token_urlsafe(32)


def remember_token(learner: Address, token: str) -> None:
    with suppress(OSError):  # The run works without this file.
        path = _path(learner)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(token)


def recall_token(learner: Address) -> str | None:
    with suppress(OSError):
        return _path(learner).read_text()
    return None


def forget_token(learner: Address) -> None:
    with suppress(OSError):
        _path(learner).unlink()


def _path(learner: Address) -> Path:
    folder = os.environ.get("XDG_RUNTIME_DIR") or os.path.expanduser("~/.cache")  # noqa: PTH111
    host = "" if learner.is_loopback() else f"{quote(learner.host, safe='')}-"
    return Path(folder, "pronk", f"token-{host}{learner.port}")
