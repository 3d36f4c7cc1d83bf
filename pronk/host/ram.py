"""How much memory this process may use."""

import os
import resource
from pathlib import Path

from pronk.errors import InputError
from pronk.host.cgroups import cgroup_settings

_ALWAYS_FITS = 2**26


def usable_memory(root: Path = Path("/")) -> int:
    """Returns the machine's RAM in bytes, or its container's limit if that is lower."""
    settings = cgroup_settings("memory", ["memory.limit_in_bytes"], ["memory.max"], root)
    limits = [int(words[0]) for words in settings if words and words[0].isdigit()]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def process_memory() -> int:
    """The bytes that one process may use, which `ulimit` can set below `usable_memory`."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([usable_memory(), *(x for x in limits if x != resource.RLIM_INFINITY)])


def check_memory(needed: int, what: str, advice: str) -> None:
    """Raises `InputError` if `what` needs more bytes than this process may use."""
    if needed > _ALWAYS_FITS and needed > (most := process_memory()):
        raise InputError(
            f"{what} would need {gibibytes(needed)} of memory, and there is {gibibytes(most)}; "
            f"{advice}"
        )


def gibibytes(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB"
