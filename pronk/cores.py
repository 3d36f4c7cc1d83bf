"""How many cores this process may use."""

import os
from pathlib import Path


def usable_cores() -> int:
    """The cores in this process's affinity mask, or its container's CPU limit if that is lower."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min([cores or 1, *cgroup_limits()])))


def cgroup_limits(root: Path = Path("/")) -> list[float]:
    """The CPU limits, in cores, on this process's control groups and on their ancestors."""
    limits = []
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container may see its own group at the mount's top, under the host's name for it.
        leaf = Path(group.lstrip("/"))
        for ancestor in (leaf, *leaf.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            match " ".join(_text(folder / file) for file in files).split():
                case [quota, period] if quota.isdigit():
                    limits.append(int(quota) / int(period))
    return limits


def limit_threads(threads: int) -> None:
    """Sizes the thread pools of torch and BLAS. They read this once, when they are imported."""
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(threads)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
