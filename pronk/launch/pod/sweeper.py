"""The program that gives a run's Deployments pods only while its learner can use them.

    python -m pronk.launch.pod.sweeper RELEASE LEARNER_JOB COMPONENT=COUNT...

The manifests leave `replicas` to it. So applying them again, as Argo CD and Flux do, changes
nothing, and it needs no right to change a Deployment other than its scale.
"""

import logging
import time
from dataclasses import dataclass, field
from urllib.parse import quote

from pronk.launch.pod.api import APPS, BATCH, CORE, Resource, call, outcome_of
from pronk.launch.pod.autoscaler import Autoscaler, wanted_actors
from pronk.launch.pod.lost_pods import replace_lost_pods
from pronk.runtime import flags
from pronk.runtime.logs import start_logging
from pronk.runtime.program import exit_for_signal, on_stop_signal, run_service

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_SECONDS_WITHOUT_A_NODE = 20.0
"""A learner that is only being replaced has a node again within this time."""
_SECONDS_TO_END_AGAIN = 30.0
"""A new learner of a finished run finds within this time that it has nothing to do."""


@dataclass
class _Deployments:
    """The run's Deployments, and how many pods each component should have while it trains."""

    release: str
    counts: dict[str, int]
    keeps_counts: bool
    are_running: bool | None = None
    _started: set[str] = field(default_factory=set)

    def get(self, component: str) -> Resource:
        return call("GET", APPS, f"deployments/{self.release}-{component}")

    def scale(self, component: str, count: int) -> None:
        log.info("scaling the %s to %d", component, count)
        scale = f"deployments/{self.release}-{component}/scale"
        call("PATCH", APPS, scale, {"spec": {"replicas": count}})

    def start(self) -> None:
        """Scales each once, so that a later `kubectl scale` holds.

        The pod with the packages comes first, since actors that wait for it could take its room.
        """
        self.are_running = True
        waiting = self.counts.keys() - self._started
        if waiting and "packages" in self.counts and not self._is_ready("packages"):
            waiting &= {"packages"}
        for component in waiting:
            if found := self.get(component):
                self._started.add(component)
                if not (self.keeps_counts and found["spec"]["replicas"] > 1):
                    self.scale(component, self.counts[component])

    def stop(self) -> None:
        if self.are_running is False:
            return
        for component in self.counts:
            if found := self.get(component):
                if component in self._started:
                    self.counts[component] = found["spec"]["replicas"]
                self.scale(component, 0)
        self._started.clear()
        self.are_running = False

    def _is_ready(self, component: str) -> bool:
        return bool(self.get(component).get("status", {}).get("readyReplicas"))


def sweep(
    release: str,
    job_name: str,
    counts: list[str],
    keep_counts: bool = False,
    fewest_actors: int = 1,
    most_actors: int = 0,
    replace_lost: bool = False,
    delete_lost: bool = False,
    log_format: flags.Form = flags.LogFormat.TEXT,
) -> None:
    """Scale the Deployments to their COUNTS while the learner has a node, and otherwise to zero.

    --keep-counts leaves a Deployment that has been scaled by hand. --most-actors autoscales.
    """
    start_logging("pronk-sweeper", "info", log_format)
    on_stop_signal(exit_for_signal)
    pairs = (count.split("=") for count in counts)
    deployments = _Deployments(release, {name: int(x) for name, x in pairs}, keep_counts)
    autoscaler = Autoscaler(fewest_actors, most_actors) if most_actors else None
    if autoscaler and (actors := deployments.get("actors")):
        deployments.counts["actors"] = autoscaler.bounded(actors["spec"]["replicas"])
    record = f"configmaps/{release}-record"
    had_finished = call("GET", CORE, record).get("data", {}).get("outcome") == "Complete"

    log.info("following the Job %s", job_name)
    last_with_node = last_without_node = time.monotonic()
    while not (outcome := outcome_of(job := _wait_for_job(job_name))):
        now = time.monotonic()
        is_ready = bool(job["status"].get("ready")) and job["spec"]["parallelism"] == 1
        pods = [] if is_ready else _pods_of(job_name)
        if replace_lost and not is_ready:
            replace_lost_pods(job, pods, delete_lost)

        if job["spec"].get("suspend"):
            last_without_node = now
            deployments.stop()
        elif not (is_ready or any(map(_has_node, pods))):
            last_without_node = now
            if now - last_with_node > _SECONDS_WITHOUT_A_NODE:
                deployments.stop()
        elif not had_finished or is_ready or now - last_without_node > _SECONDS_TO_END_AGAIN:
            last_with_node = now
            if deployments.are_running is None:
                call("PATCH", CORE, record, {"data": {"outcome": None}})
            deployments.start()
            if autoscaler:
                _autoscale(deployments, autoscaler)
        time.sleep(_POLL_SECONDS)

    log.info("the run is over")
    ending = {"outcome": outcome}
    if weights := deployments.get("weights"):  # `pronk fetch` needs it once that has expired.
        ending["image"] = weights["spec"]["template"]["spec"]["containers"][0]["image"]
    call("PATCH", CORE, record, {"data": ending})
    deployments.stop()


def _wait_for_job(name: str) -> Resource:
    while not (job := call("GET", BATCH, f"jobs/{name}")):
        time.sleep(_POLL_SECONDS)
    return job


def _pods_of(job_name: str) -> list[Resource]:
    return list(call("GET", CORE, f"pods?labelSelector={quote(f'job-name={job_name}')}")["items"])


def _has_node(pod: Resource) -> bool:
    has_ended = pod["status"].get("phase") in ("Succeeded", "Failed")
    is_leaving = "deletionTimestamp" in pod["metadata"]
    return "nodeName" in pod["spec"] and not (has_ended or is_leaving)


def _autoscale(deployments: _Deployments, autoscaler: Autoscaler) -> None:
    if not (actors := deployments.get("actors")):
        return
    present = actors["spec"]["replicas"]
    ready = actors["status"].get("readyReplicas", 0)
    wanted = wanted_actors(f"http://{deployments.release}-learner:9090/metrics")
    if (count := autoscaler.count(time.monotonic(), wanted, present, ready)) != present:
        deployments.scale("actors", count)


if __name__ == "__main__":
    run_service("pronk-sweeper", sweep)
