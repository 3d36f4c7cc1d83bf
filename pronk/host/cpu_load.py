"""Whether the CPUs that this process may use have time to spare."""

import os
import time

import psutil

from pronk.host.resources import usable_cpus

_MIN_SECONDS = 1.0
_SPARE_CPUS, _SPARE_FRACTION = 0.5, 0.1


class CpuLoad:
    """Measures the work of all processes, over the time between calls."""

    def __init__(self) -> None:
        self._cpus = usable_cpus()
        self._are_full = False
        self._measured_at = time.monotonic()
        self._busy_seconds = _busy_seconds()

    def are_full(self) -> bool:
        seconds = time.monotonic() - self._measured_at
        if seconds >= _MIN_SECONDS:
            before = self._busy_seconds
            self._busy_seconds = _busy_seconds()
            spare = self._cpus - (self._busy_seconds - before) / seconds
            self._are_full = spare < max(_SPARE_CPUS, _SPARE_FRACTION * self._cpus)
            self._measured_at += seconds
        return self._are_full


def _busy_seconds() -> float:
    times = psutil.cpu_times(percpu=True)
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(times))
    return sum(x.user + x.nice + x.system for cpu, x in enumerate(times) if cpu in own)
