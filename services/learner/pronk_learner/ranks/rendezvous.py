"""Connects the ranks in a torch.distributed process group, on the addresses they advertise."""

import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta

import psutil
import torch
from torch import distributed
from torch.distributed import Store, TCPStore  # type: ignore[attr-defined]

from pronk.errors import LostRankError, RunError
from pronk.runtime.address import Address

_CONNECT_TIMEOUT = timedelta(seconds=120)
# This catches a rank that is stuck but still answers gRPC's pings.
_COLLECTIVE_TIMEOUT = timedelta(minutes=10)


def lead(host: str, size: int, device: torch.device, invite: Callable[[Address], None]) -> None:
    """Starts the group as rank 0, and waits for the rest. `invite` sends them the address."""
    # We pass in a socket, because TCPStore's own would listen on every interface.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, 0), family=family)
    except OSError as error:
        raise RunError(f"can't listen on {host}, for the other ranks: {error.strerror}") from None
    address = Address(*listener.getsockname()[:2])
    store = TCPStore(
        *address, size, True, _CONNECT_TIMEOUT, False, master_listen_fd=listener.detach()
    )
    invite(address)
    _join(lambda: store, host, 0, size, device)


def follow(leader: Address, host: str, rank: int, size: int, device: torch.device) -> None:
    """Joins the leader's process group."""
    _join(lambda: TCPStore(*leader, size, False, _CONNECT_TIMEOUT), host, rank, size, device)


def _join(
    store: Callable[[], Store], host: str, rank: int, size: int, device: torch.device
) -> None:
    own = {address.host for address in Address(host, 0).resolve()}
    for interface, addresses in psutil.net_if_addrs().items():
        if own & {address.address for address in addresses}:
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device)
    try:
        with nullcontext() if on_gpu else _batch_scheduling():
            distributed.init_process_group(
                "nccl" if on_gpu else "gloo",
                store=store(),
                rank=rank,
                world_size=size,
                timeout=_COLLECTIVE_TIMEOUT,
                device_id=device if on_gpu else None,
            )
    except RuntimeError as error:
        raise LostRankError(
            f"the ranks can't reach each other; allow all ports between them: {error}"
        ) from None


@contextmanager
def _batch_scheduling() -> Iterator[None]:
    """Gives threads started in the block SCHED_BATCH, so they don't preempt others on waking.

    Where gloo's threads share a CPU, that makes a small all-reduce three times as fast.
    """
    if sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER:
        yield
        return
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
