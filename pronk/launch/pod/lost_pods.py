"""Replaces a learner whose node has stopped answering."""

import logging
from datetime import UTC, datetime, timedelta

from pronk.launch.pod.api import BATCH, CORE, Resource, call

log = logging.getLogger(__name__)

_TIME_TO_REPORT_AN_END = timedelta(seconds=15)


def replace_lost_pods(job: Resource, pods: list[Resource], may_delete: bool) -> None:
    """Gives a Job room for one more pod for each of its `pods` whose grace period is long over.

    Such a pod's node doesn't answer, and a Job that has a failure policy would wait for it for as
    long as it exists. Deleting it takes the right to delete any pod, since a Role can't select
    by label. If that learner is in fact alive, the run directory keeps the two from both writing.
    """
    name = job["metadata"]["name"]
    room = job["spec"]["parallelism"]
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


def _is_lost(pod: Resource) -> bool:
    due = pod["metadata"].get("deletionTimestamp")
    if not due or pod["status"].get("phase") in ("Succeeded", "Failed"):
        return False
    return datetime.now(UTC) > datetime.fromisoformat(due) + _TIME_TO_REPORT_AN_END
