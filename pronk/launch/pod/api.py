"""Calls the Kubernetes API from inside a pod.

These calls are too few to put a client library in the weight store's image for.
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

from pronk.errors import InputError
from pronk.runtime.address import Address

log = logging.getLogger(__name__)

Resource = dict[str, Any]

CORE, APPS, BATCH = "api", "apis/apps", "apis/batch"

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_RETRY_SECONDS = 2.0
_FORESEEN = {"SuccessCriteriaMet": "Complete", "FailureTarget": "Failed"}


def call(method: str, group: str, resource: str, body: object = None) -> Resource:
    """Retries until the API answers. A resource that is missing, or exists already, gives `{}`."""
    host, port = (os.environ[f"KUBERNETES_SERVICE_{part}"] for part in ("HOST", "PORT"))
    namespace = (_ACCOUNT / "namespace").read_text()
    url = f"https://{Address(host, int(port))}/{group}/v1/namespaces/{namespace}/{resource}"
    https = urllib.request.HTTPSHandler(
        context=ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
    )
    opener = urllib.request.build_opener(https, urllib.request.ProxyHandler({}))
    data = None if body is None else json.dumps(body).encode()
    form = "application/merge-patch+json" if method == "PATCH" else "application/json"
    while True:
        token = (_ACCOUNT / "token").read_text()  # It rotates.
        headers = {"Authorization": f"Bearer {token}", "Content-Type": form}
        request = urllib.request.Request(url, data, headers, method=method)
        try:
            with opener.open(request, timeout=10) as response:
                return dict(json.load(response))
        except OSError as error:
            status = error.code if isinstance(error, HTTPError) else None
            if status in (404, 409):
                return {}
            if status == 403:
                raise InputError(f"this service account may not {method} {resource}") from None
            log.warning("can't %s %s: %s", method, resource, error)
        time.sleep(_RETRY_SECONDS)


def outcome_of(job: Resource) -> str | None:
    """Returns Complete, Failed, or None while the Job is running."""
    conditions = job["status"].get("conditions", [])
    reached = {condition["type"] for condition in conditions if condition["status"] == "True"}
    if job["spec"].get("parallelism", 1) > 1:  # A lost pod would hold up its end for good.
        reached |= {final for first, final in _FORESEEN.items() if first in reached}
    return min(reached & {"Complete", "Failed"}, default=None)
