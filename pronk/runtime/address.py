"""Network addresses."""

import ipaddress
import socket
from typing import NamedTuple, Self

from pronk.errors import InputError

LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    """A host and a port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `HOST:PORT`, `[IPv6]:PORT`, or `PORT` alone, which is on loopback."""
        host, _, port = text.rpartition(":")
        if not (port.isascii() and port.isdigit() and int(port) < 2**16):
            raise InputError(f"{text!r} should be HOST:PORT, or a PORT on this machine")
        return cls(host.strip("[]") or LOOPBACK, int(port))

    def resolve(self) -> list["Address"]:
        """Returns the host's IP addresses, in one family so that no server repeats. It blocks."""
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            return []
        first = min(family for family, *_ in found)  # IPv4, if there is any.
        return sorted({Address(str(at[0]), self.port) for kind, *_, at in found if kind == first})

    def is_loopback(self) -> bool:
        """Whether only this machine can reach it. It blocks, unless the host is an IP address."""
        found = self.resolve()
        return bool(found) and all(ipaddress.ip_address(at.host).is_loopback for at in found)

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    def reachable_host(self) -> str:
        """Returns the host by which other machines reach a server that listens here."""
        if not self.is_wildcard:
            return self.host
        for address in Address(socket.gethostname(), 0).resolve():
            if not address.is_loopback():
                return address.host
        raise InputError("can't tell which address other machines should use; give --advertise")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
