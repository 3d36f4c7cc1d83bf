"""Tunes malloc and the garbage collector for a long-running service."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def reuse_freed_memory() -> None:
    """Makes glibc keep freed memory for reuse.

    By default it maps each large array afresh, which costs a page fault for every 4 kB.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
        # Otherwise each thread would keep all the memory that it has freed.
        libc.mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Returns freed memory to the system, such as the scratch space used during start-up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Exempts the objects made in the block from garbage collection, to speed up `import torch`."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
