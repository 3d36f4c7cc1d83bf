"""How many CPUs this process may use."""

import os
import sys
from pathlib import Path

from pronk.host.cgroups import cgroup_settings


def usable_cpus() -> int:
    """Counts the CPUs in this process's affinity mask, capped by its container's CPU limit."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min([cpus or 1, *cgroup_limits()])))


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
