"""A program that ends its process group once its parent has gone, even by SIGKILL.

Its standard input is a pipe from the parent. A first byte on it sends the group SIGTERM, and a
second kills whatever is left. If the pipe closes instead, the reaper takes both steps by itself.
Its arguments are the descriptor of a pipe that only the services hold open, the seconds that they
get to stop by themselves, and the name of the environment variable that marks their descendants.
"""

import os
import select
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import psutil

_SECONDS_FOR_LEFTOVERS = 2.0


def members(reaper: int, mark: str) -> set[psutil.Process]:
    """Returns the live processes of a reaper's group, apart from the reaper.

    A process that left the group, as with setsid, is found by the variable `mark` or by its parent.
    """
    found, children = [], defaultdict(list)
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if pid != reaper and process.status() != psutil.STATUS_ZOMBIE:
                children[process.ppid()].append(process)
                if os.getpgid(pid) == reaper or mark in process.environ():
                    found.append(process)
    for process in found:
        found.extend(children.pop(process.pid, []))
    return set(found)


def signal_all(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def reap(services_pipe: int, grace_seconds: float, mark: str) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.read(0, 1)
    left = members(os.getpid(), mark)
    # The services come first, so that they can close their simulators in an orderly way.
    os.killpg(0, signal.SIGTERM)
    signal_all(left, signal.SIGCONT)
    if not os.read(0, 1):
        signal_all(members(os.getpid(), mark), signal.SIGCONT)  # They may have been paused since.
        select.select([services_pipe], [], [], grace_seconds)
    for number in (signal.SIGTERM, signal.SIGKILL):
        left |= members(os.getpid(), mark)
        signal_all(left, number)
        deadline = time.monotonic() + _SECONDS_FOR_LEFTOVERS
        while (left := _alive(left)) and time.monotonic() < deadline:
            time.sleep(0.01)
    os.killpg(0, signal.SIGKILL)


def _alive(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    alive = set()
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.add(process)
    return alive


if __name__ == "__main__":
    reap(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
