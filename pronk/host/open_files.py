"""The limit on open files, of which a server needs one for each connection."""

import resource

_WANTED = 2**16
_KEPT_FOR_FILES = 128


def most_connections() -> int:
    """Raises this process's soft limit as far as it may, and returns how many peers then fit.

    The usual soft limit is 1,024. The rest of the limit is kept for logs and checkpoints.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return _WANTED
    wanted = _WANTED if hard == resource.RLIM_INFINITY else min(_WANTED, hard)
    if soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft := wanted, hard))
    return min(_WANTED, max(soft // 2, soft - _KEPT_FOR_FILES))
