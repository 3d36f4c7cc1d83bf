"""Scales a run on a Kubernetes cluster while it trains, and times how soon its speed follows."""

import json
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks import waiting
from benchmarks.solve import PRONK
from benchmarks.suite.runs import Outcome
from benchmarks.suite.tasks import ALL, WINDOW
from pronk.launch.cluster.tools import Cluster
from pronk.launch.cluster.watching import watch

COUNTS = 2, 32, 4
_NAME = "live-scaling"
_TASK = ALL["Pendulum"]  # The actors' image has no Box2D.
_WAIT_SECONDS = 0.01
_REQUESTS = "actors.resources.requests.cpu=10m", "actors.resources.requests.memory=128Mi"
"""An actor whose simulator waits needs little, so one small node holds them all."""
_TOLERANCE = 0.25
"""The speed has followed once it is within this share of what the simulators allow."""


class _Scaler:
    """Follows the metrics lines, and goes on to the next count once the speed suits this one."""

    def __init__(self, cluster: Cluster) -> None:
        self.changes: list[Outcome] = []
        self._cluster = cluster
        self._counts = [*COUNTS]
        self._asked_at = time.monotonic()
        self._complete_at: float | None = None

    def __call__(self, line: Mapping[str, Any]) -> None:
        if not self._counts or line["actors"] != self._counts[0]:
            return
        now = time.monotonic()
        self._complete_at = self._complete_at or now
        share = line["steps_per_second"] * _WAIT_SECONDS / line["actors"]
        if abs(share - 1) > _TOLERANCE:
            return
        waits = {"since_command": now - self._asked_at, "since_pods": now - self._complete_at}
        self.changes.append({"actors": self._counts.pop(0), **waits})
        self._asked_at = now
        self._complete_at = None
        if self._counts:
            _pronk(self._cluster, "scale", _NAME, str(self._counts[0]))


def scale_live(run: Path, seed: int, kubeconfig: str, values: Sequence[str]) -> Outcome:
    """Makes a run in the kubeconfig's namespace, fetches it to `run`, and purges it."""
    cluster = Cluster(kubeconfig)
    code = run.with_suffix(".code")
    code.mkdir(exist_ok=True)
    shutil.copy(waiting.__file__, code)
    settings = [f"env.kwargs.seconds={_WAIT_SECONDS}", "actors.envs_per_actor=1"]
    settings += [f"actors.count={COUNTS[0]}", f"seed={seed}"]
    settings += [f"stop.return_mean={_TASK.goal}", f"metrics.return_window={WINDOW}"]
    flags = [f"--name={_NAME}", f"--code={code}", "--detach"]
    flags += [f"--set={x}" for x in (*_REQUESTS, *values)]
    scaler = _Scaler(cluster)
    _pronk(cluster, "submit", f"waiting:Waiting{_TASK.env_id}", *settings, *flags)
    try:
        watch(cluster, _NAME, scaler, quiet=True)
        _pronk(cluster, "fetch", _NAME, f"--run-dir={run}")
    finally:
        _pronk(cluster, "delete", _NAME, "--purge")
    result = json.loads((run / "result.json").read_text())
    return {"reached": result["stopped_by"] == "return_mean", "changes": scaler.changes[1:]}


def _pronk(cluster: Cluster, *arguments: str) -> None:
    subprocess.run([PRONK, *arguments, *cluster.flags], check=True, stdout=subprocess.DEVNULL)
