"""The limit on open files, of which a server needs one for each connection."""

import resource

_WANTED = 2**16
_KEPT_FOR_FILES = 128


def most_connections() -> int:
    """Raises the soft limit on open files, and returns how many connections then fit.

    The usual soft limit is 1,024. Some descriptors are reserved for logs and checkpoints.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return _WANTED
    wanted = _WANTED if hard == resource.RLIM_INFINITY else min(_WANTED, hard)
    if soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft := wanted, hard))
    return min(_WANTED, max(soft // 2, soft - _KEPT_FOR_FILES))
