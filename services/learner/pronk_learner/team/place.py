"""Where one rank is."""

import socket
from typing import NamedTuple

from pronk.errors import InputError
from pronk.service.address import Address


class Place(NamedTuple):
    host: str
    """By which actors and the other ranks reach it."""
    local_rank: int = 0
    """Its number among its machine's ranks, which is also its GPU's."""


def reachable_host(listen: Address) -> str:
    """The host that it listens on, unless that is all of them."""
    if listen.host not in ("0.0.0.0", "::"):
        return listen.host
    for address in Address(socket.gethostname(), 0).resolve():
        if not address.is_loopback():
            return address.host
    raise InputError("can't tell by which address others reach this machine; give --advertise")
