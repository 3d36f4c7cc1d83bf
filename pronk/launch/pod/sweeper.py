"""The program that removes a run's Deployments once it is over, and a learner that is lost.

    python -m pronk.launch.pod.sweeper LEARNER_SELECTOR DEPLOYMENT...

It deletes the Deployments, and doesn't scale them to zero: the next `helm upgrade` or
`kubectl apply` then makes them again, with no conflict over who owns `replicas`.
"""

import logging
import time
from datetime import UTC, datetime, timedelta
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
    remove_lost_pods: bool = False,
    log_format: flags.Form = flags.LogFormat.TEXT,
) -> None:
    """Wait until all Jobs with these labels have finished, then delete the Deployments."""
    start_logging("pronk-sweeper", "info", log_format)
    on_stop_signal(exit_for_signal)
    log.info("waiting for the Jobs with %s", selector)
    deadline, was_over = time.monotonic() + _MAX_SECONDS_TO_START, False
    while True:
        jobs = call("GET", BATCH, f"jobs?labelSelector={quote(selector)}")["items"]
        if remove_lost_pods and not all(job["status"].get("ready") for job in jobs):
            _remove_lost_pods(selector)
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


def _remove_lost_pods(selector: str) -> None:
    """Removes pods whose grace period is long over, which means that their node doesn't answer.

    A Job that has a failure policy waits for such a pod for as long as it exists. If the learner
    is in fact alive, the run directory keeps it and its replacement from both writing.
    """
    for pod in call("GET", CORE, f"pods?labelSelector={quote(selector)}")["items"]:
        name, due = pod["metadata"]["name"], pod["metadata"].get("deletionTimestamp")
        if due and datetime.now(UTC) > datetime.fromisoformat(due) + _TIME_TO_REPORT_AN_END:
            log.warning("the node of %s has not stopped it; removing the pod", name)
            call("PATCH", CORE, f"pods/{name}", {"metadata": {"finalizers": None}})
            call("DELETE", CORE, f"pods/{name}?gracePeriodSeconds=0")


def _is_ready(name: str) -> bool:
    found = call("GET", APPS, f"deployments/{name}")
    return not found or found["status"].get("readyReplicas", 0) >= found["spec"]["replicas"]


if __name__ == "__main__":
    run_service("pronk-sweeper", sweep)
