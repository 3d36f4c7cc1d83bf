"""Network addresses."""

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

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
