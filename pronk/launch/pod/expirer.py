"""The program that deletes an ended run's Deployments and Services, once its Job has expired.

    python -m pronk.launch.pod.expirer RELEASE LEARNER_JOB KIND/NAME...

A CronJob runs it, since Kubernetes lets only Jobs expire.
"""

import logging

from pronk.launch.pod.api import APPS, BATCH, CORE, call
from pronk.runtime import flags
from pronk.runtime.logs import start_logging
from pronk.runtime.program import run_service

log = logging.getLogger(__name__)

_GROUPS = {"deployments": APPS, "services": CORE, "cronjobs": BATCH}


def expire(
    release: str, job_name: str, objects: list[str], log_format: flags.Form = flags.LogFormat.TEXT
) -> None:
    """Delete the OBJECTS in order, if the run has ended and the learner's Job is gone."""
    start_logging("pronk-expirer", "info", log_format)
    record = call("GET", CORE, f"configmaps/{release}-record").get("data", {})
    if not record.get("outcome") or call("GET", BATCH, f"jobs/{job_name}"):
        return
    for name in objects:
        log.info("deleting %s", name)
        call("DELETE", _GROUPS[name.partition("/")[0]], name)


if __name__ == "__main__":
    run_service("pronk-expirer", expire)
