"""The program that clears a run's Deployments off Kubernetes once the run is over.

    python -m pronk.kubernetes.sweeper JOB_SELECTOR DEPLOYMENT...

It deletes the Deployments, and doesn't scale them to zero: the next `helm upgrade` or
`kubectl apply` then makes them again, with no conflict over who owns `replicas`. Its three calls of
the API are too few to put a client library in the weight store's image for.
"""

import json
import logging
import os
import ssl
import time
import urllib.request
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote

from pronk.errors import InputError
from pronk.service import flags
from pronk.service.address import Address
from pronk.service.logs import start_logging
from pronk.service.program import exit_for_signal, on_stop_signal, run_service

log = logging.getLogger(__name__)

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_POLL_SECONDS = 2.0
_MAX_SECONDS_TO_START = 300.0


def sweep(
    selector: str, deployments: list[str], log_format: flags.Form = flags.LogFormat.TEXT
) -> None:
    """Wait until all Jobs with these labels have finished, then delete the Deployments."""
    start_logging("pronk-sweeper", "info", log_format)
    on_stop_signal(exit_for_signal)
    log.info("waiting for the Jobs with %s", selector)
    deadline, was_over = time.monotonic() + _MAX_SECONDS_TO_START, False
    while True:
        outcomes = _outcomes(selector)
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
        _call("DELETE", "apps", f"deployments/{name}")


def _outcomes(selector: str) -> list[str | None]:
    """Returns each Job's outcome: Complete, Failed, or None while it is running."""
    outcomes = []
    for job in _call("GET", "batch", f"jobs?labelSelector={quote(selector)}")["items"]:
        conditions = job["status"].get("conditions", [])
        reached = {condition["type"] for condition in conditions if condition["status"] == "True"}
        outcomes.append(min(reached & {"Complete", "Failed"}, default=None))
    return outcomes


def _is_ready(name: str) -> bool:
    found = _call("GET", "apps", f"deployments/{name}")
    return not found or found["status"].get("readyReplicas", 0) >= found["spec"]["replicas"]


def _call(method: str, group: str, resource: str) -> dict[str, Any]:
    """Calls the Kubernetes API, retrying until it answers. A missing resource gives `{}`."""
    host, port = (os.environ[f"KUBERNETES_SERVICE_{part}"] for part in ("HOST", "PORT"))
    namespace = (_ACCOUNT / "namespace").read_text()
    url = f"https://{Address(host, int(port))}/apis/{group}/v1/namespaces/{namespace}/{resource}"
    https = urllib.request.HTTPSHandler(
        context=ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
    )
    opener = urllib.request.build_opener(https, urllib.request.ProxyHandler({}))
    while True:
        headers = {"Authorization": f"Bearer {(_ACCOUNT / 'token').read_text()}"}  # It rotates.
        request = urllib.request.Request(url, headers=headers, method=method)
        try:
            with opener.open(request, timeout=10) as response:
                return dict(json.load(response))
        except OSError as error:
            status = error.code if isinstance(error, HTTPError) else None
            if status == 404:
                return {}
            if status == 403:
                raise InputError(f"this service account may not {method} {resource}") from None
            log.warning("can't %s %s: %s", method, resource, error)
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    run_service("pronk-sweeper", sweep)
