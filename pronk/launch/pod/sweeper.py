"""The program that removes a run's Deployments once it is over, and replaces a lost learner.

    python -m pronk.launch.pod.sweeper LEARNER_SELECTOR DEPLOYMENT...

It deletes the Deployments, and doesn't scale them to zero: the next `helm upgrade` or
`kubectl apply` then makes them again, with no conflict over who owns `replicas`.
"""

import logging
import time
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from pronk.launch.pod.api import APPS, BATCH, CORE, call, outcome_of
from pronk.runtime import flags
from pronk.runtime.logs import start_logging
from pronk.runtime.program import exit_for_signal, on_stop_signal, run_service

log = logging.getLogger(__name__)

_POLL_SECONDS = 2.0
_MAX_SECONDS_TO_START = 300.0
_TIME_TO_REPORT_AN_END = timedelta(seconds=15)


def sweep(
    selector: str,
    deployments: list[str],
    replace_lost_pods_of: str = "",
    delete_lost_pods: bool = False,
    log_format: flags.Form = flags.LogFormat.TEXT,
) -> None:
    """Wait until all Jobs with these labels have finished, then delete the Deployments."""
    start_logging("pronk-sweeper", "info", log_format)
    on_stop_signal(exit_for_signal)
    log.info("waiting for the Jobs with %s", selector)
    deadline, was_over = time.monotonic() + _MAX_SECONDS_TO_START, False
    while True:
        jobs = call("GET", BATCH, f"jobs?labelSelector={quote(selector)}")["items"]
        for job in jobs:
            if job["metadata"]["name"] == replace_lost_pods_of and not outcome_of(job):
                _replace_lost_pods(job, delete_lost_pods)
        outcomes = [outcome_of(job) for job in jobs]
        # `helm --wait` would fail on a Deployment that was deleted before it became ready.
        is_over = bool(outcomes and all(outcomes)) and (
            "Failed" in outcomes or time.monotonic() > deadline or all(map(_is_ready, deployments))
        )
        if is_over and was_over:
            break
        was_over = is_over
        time.sleep(_POLL_SECONDS)
    log.info("the run is over; deleting %s", ", ".join(deployments))
    for name in deployments:
        call("DELETE", APPS, f"deployments/{name}")


def _replace_lost_pods(job: dict[str, Any], may_delete: bool) -> None:
    """Gives a Job room for one more pod for each whose grace period is long over.

    Such a pod's node doesn't answer, and a Job that has a failure policy would wait for it for as
    long as it exists. Deleting it takes the right to delete any pod, since a Role can't select
    by label. If that learner is in fact alive, the run directory keeps the two from both writing.
    """
    name = job["metadata"]["name"]
    room = job["spec"]["parallelism"]
    if room == 1 and job["status"].get("ready"):
        return
    pods = call("GET", CORE, f"pods?labelSelector={quote(f'job-name={name}')}")["items"]
    lost = [pod["metadata"]["name"] for pod in pods if _is_lost(pod)]
    if may_delete:
        for pod in lost:
            log.warning("the node of %s has not stopped it; removing the pod", pod)
            call("PATCH", CORE, f"pods/{pod}", {"metadata": {"finalizers": None}})
            call("DELETE", CORE, f"pods/{pod}?gracePeriodSeconds=0")
        return
    wanted = 1 + len(lost)
    if wanted > room:
        log.warning("a node has not stopped its pod of %s; starting another pod", name)
    if wanted != room:
        call("PATCH", BATCH, f"jobs/{name}", {"spec": {"parallelism": wanted}})


def _is_lost(pod: dict[str, Any]) -> bool:
    due = pod["metadata"].get("deletionTimestamp")
    if not due or pod["status"].get("phase") in ("Succeeded", "Failed"):
        return False
    return datetime.now(UTC) > datetime.fromisoformat(due) + _TIME_TO_REPORT_AN_END


def _is_ready(name: str) -> bool:
    found = call("GET", APPS, f"deployments/{name}")
    return not found or found["status"].get("readyReplicas", 0) >= found["spec"]["replicas"]


if __name__ == "__main__":
    run_service("pronk-sweeper", sweep)
