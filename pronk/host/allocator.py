"""Spares a service the memory management that it doesn't need."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def reuse_freed_memory() -> None:
    """By default glibc maps each large array afresh, at the cost of a page fault for every 4 kB."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(_M_ARENA_MAX, 1)  # Or each thread would keep all that it has ever freed.


def release_freed_memory() -> None:
    """For the end of start-up, whose scratch space may never be needed again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def lasting_objects() -> Iterator[None]:
    """For importing torch: the garbage collector would search its objects again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
