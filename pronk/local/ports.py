"""Free ports on loopback."""

import socket
import sys

from pronk.service.address import LOOPBACK, Address


class Ports:
    """On Linux, each stays ours until `close`, also while its service starts or restarts."""

    def __init__(self) -> None:
        self._holders: list[socket.socket] = []

    def take(self) -> Address:
        # Bound like this and not listening, it lets a server bind, but is never handed out as free.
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
