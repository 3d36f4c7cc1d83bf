"""The CPUs, memory and open files that this process may use, within its control groups."""

import os
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

from pronk.errors import InputError


def cgroup_settings(
    controller: str, v1_files: list[str], v2_files: list[str], root: Path
) -> Iterator[list[str]]:
    """Yields the words in the given files, for each of this process's cgroups and its ancestors."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # A container may see its own group at the mount's top, under the host's name for it.
        leaf = Path(group.lstrip("/"))
        for ancestor in (leaf, *leaf.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            files = v1_files if controllers else v2_files
            yield " ".join(_text(folder / file) for file in files).split()


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def usable_cpus() -> int:
    """Counts the CPUs in this process's affinity mask, capped by its container's CPU limit."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min([cpus or 1, *cgroup_limits()])))


def machine_cpus() -> int:
    """Counts the CPUs that other processes here may have, whatever this one's affinity mask."""
    return max(1, int(min([os.cpu_count() or 1, *cgroup_limits()])))


def cgroup_limits(root: Path = Path("/")) -> list[float]:
    """Returns the limits, in CPUs, on this process's control groups and on their ancestors."""
    settings = cgroup_settings("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"], root)
    return [int(x[0]) / int(x[1]) for x in settings if len(x) == 2 and x[0].isdigit()]


def limit_threads(threads: int) -> None:
    """Sizes the thread pools of torch and BLAS. BLAS reads this once, when it is imported."""
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(threads)
    if torch := sys.modules.get("torch"):  # A user's algorithm loads it as the config is read.
        torch.set_num_threads(threads)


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
        soft = wanted
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return min(_WANTED, max(soft // 2, soft - _KEPT_FOR_FILES))


def seconds_waited_for_cpu() -> float | None:
    """How long this thread has been ready to run with no CPU free, if the kernel counts that."""
    try:
        return int(Path("/proc/thread-self/schedstat").read_bytes().split()[1]) / 1e9
    except OSError:
        return None


def voluntary_switches() -> int:
    """How often this thread has given up its CPU in order to wait for something."""
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw
