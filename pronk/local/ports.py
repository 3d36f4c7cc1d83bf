"""Free ports on loopback."""

import socket
import sys

from pronk.service.address import LOOPBACK, Address


class Ports:
    """Reserves free ports. On Linux each is held until `close`, even while a service restarts."""

    def __init__(self) -> None:
        self._holders: list[socket.socket] = []

    def take(self) -> Address:
        # A socket that is bound but not listening reserves the port, yet lets a server bind it.
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        address = Address(*holder.getsockname())
        self._holders.append(holder)
        if sys.platform != "linux":
            holder.close()
        return address

    def close(self) -> None:
        for holder in self._holders:
            holder.close()
