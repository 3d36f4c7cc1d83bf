"""Free ports."""

import socket
import sys

from pronk.errors import InputError
from pronk.service.address import LOOPBACK, Address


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
