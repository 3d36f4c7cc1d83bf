"""How the ranks find each other's torch.distributed, on the addresses that they advertise."""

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
from pronk.service.address import Address

_TO_CONNECT = timedelta(seconds=120)
_TO_KEEP_UP = timedelta(minutes=10)  # For a rank that is stuck, and yet answers gRPC's pings.


def lead(host: str, size: int, device: torch.device, invite: Callable[[Address], None]) -> None:
    """Returns once all have joined. `invite` tells them where."""
    # On a socket of its own, the store would listen on every interface.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, 0), family=family)
    except OSError as error:
        raise RunError(f"can't listen on {host}, for the other ranks: {error.strerror}") from None
    address = Address(*listener.getsockname()[:2])
    store = TCPStore(*address, size, True, _TO_CONNECT, False, master_listen_fd=listener.detach())
    invite(address)
    _join(lambda: store, host, 0, size, device)


def follow(leader: Address, host: str, rank: int, size: int, device: torch.device) -> None:
    _join(lambda: TCPStore(*leader, size, False, _TO_CONNECT), host, rank, size, device)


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
        with nullcontext() if on_gpu else _starting_patient_threads():
            distributed.init_process_group(
                "nccl" if on_gpu else "gloo",
                store=store(),
                rank=rank,
                world_size=size,
                timeout=_TO_KEEP_UP,
                device_id=device if on_gpu else None,
            )
    except RuntimeError as error:
        raise LostRankError(
            f"the ranks can't reach each other, which they must on any port: {error}"
        ) from None


@contextmanager
def _starting_patient_threads() -> Iterator[None]:
    """Threads that start in here don't take the core from another when they wake.

    Where gloo's threads share a core, that makes a small exchange three times as fast.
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
