"""How many processes this machine has room for."""

import resource

import psutil

from pronk.errors import InputError
from pronk.host.resources import usable_memory

# The private memory of an actor or a rank on CartPole, which is mostly torch's, is 166 to 177 MiB.
_PROCESS_BYTES = 160 * 2**20
# The launcher holds a pipe and a port for each process, and the learner a connection.
_FILES_PER_PROCESS = 2
_SPARE_FILES = 32
_LAST_PORT = 2**16 - 1


def most_processes() -> int:
    """How many actors and ranks, together, fit in the memory and the open-file limit."""
    return min(_most_in_memory(), _most_in_files())


def check_processes(setting: str, count: int, others: int = 0) -> None:
    """Raises if `count` processes don't fit beside `others`. A single one is always allowed."""
    total = count + others
    if count > 1 and total > (most := _most_in_memory()):
        raise InputError(
            f"{setting}={count} needs at least {total * _PROCESS_BYTES // 2**20:,} MiB of memory, "
            f"at {_PROCESS_BYTES // 2**20} MiB for each process, and this machine has "
            f"{usable_memory() // 2**20:,} MiB; no more than {max(1, most - others)} can fit"
        )
    if count > 1 and total > (most := _most_in_files()):
        raise InputError(
            f"{setting}={count} needs about {total * _FILES_PER_PROCESS + _files_in_use():,} open "
            f"files, and the limit is {_file_limit():,}; raise that with ulimit -n, or use no more "
            f"than {max(1, most - others)}"
        )


def check_metrics_ports(first: int, services: int) -> None:
    if not 1 <= first <= (highest := _LAST_PORT + 1 - services):
        raise InputError(
            f"--metrics-port (metrics_port) should be from 1 to {highest}, not {first}: the "
            f"{services} services take consecutive ports, and the last port is {_LAST_PORT}"
        )


def _most_in_memory() -> int:
    return usable_memory() // _PROCESS_BYTES


def _most_in_files() -> int:
    return (_file_limit() - _files_in_use()) // _FILES_PER_PROCESS


def _file_limit() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 2**31 if limit == resource.RLIM_INFINITY else limit


def _files_in_use() -> int:
    return int(psutil.Process().num_fds()) + _SPARE_FILES
