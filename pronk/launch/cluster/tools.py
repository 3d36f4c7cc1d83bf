"""Runs kubectl and Helm on one cluster and namespace."""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from pronk.errors import InputError, RunError
from pronk.runtime.logs import final_error_in

Resource = dict[str, Any]

_LABEL = "app.kubernetes.io"
_PACKAGED_CHART = Path(__file__).with_name("chart")
CHART = (
    _PACKAGED_CHART if _PACKAGED_CHART.exists() else Path(__file__).parents[3] / "deploy/helm/pronk"
)


class Cluster(NamedTuple):
    """Where a run is. kubectl's own defaults apply to whatever is empty."""

    kubeconfig: str = ""
    context: str = ""
    namespace: str = ""

    @property
    def flags(self) -> list[str]:
        """The flags that lead kubectl, or Pronk, to the same place."""
        return [f"--{name}={value}" for name, value in self._asdict().items() if value]

    def command(self, *words: str) -> str:
        """Returns a `pronk` command for this cluster, to show to the user."""
        return shlex.join(["pronk", *words, *self.flags])

    def kubectl(self, *arguments: str, given: object = None, out: IO[bytes] | None = None) -> str:
        """Returns its output, unless that goes to `out`. `given` becomes its input, as JSON."""
        return _finish(_start("kubectl", [*self.flags, *arguments], out), given)

    def start_kubectl(self, *arguments: str) -> "subprocess.Popen[bytes]":
        return _start("kubectl", [*self.flags, *arguments])

    def helm(self, *arguments: str) -> str:
        flags = [re.sub("^--context", "--kube-context", flag) for flag in self.flags]
        return _finish(_start("helm", [*arguments, *flags]), None)

    def get(self, kinds: str, *flags: str) -> list[Resource]:
        flags = "--output=json", "--request-timeout=30s", *flags
        return list(json.loads(self.kubectl("get", kinds, *flags))["items"])

    def warnings(self) -> list[Resource]:
        """Returns the namespace's warning events, or none if the user may not list them."""
        with suppress(RunError):
            return self.get("events", "--field-selector=type=Warning")
        return []


def label_key(key: str) -> str:
    return f"{_LABEL}/{key}"


def labels(name: str = "", component: str = "") -> dict[str, str]:
    """Returns the chart's labels: those of every run, of one, or of one of its components."""
    given = {"name": "pronk", "instance": name, "component": component}
    return {label_key(key): value for key, value in given.items() if value}


def selector(name: str = "", component: str = "") -> str:
    return "--selector=" + ",".join(map("=".join, labels(name, component).items()))


def label_of(resource: Resource, key: str) -> str:
    return str(resource["metadata"].get("labels", {}).get(label_key(key), ""))


def secret_of(name: str, component: str, suffix: str, data: bytes) -> Resource:
    """Returns a Secret of the run `name`, whose one key is named after the component."""
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"{name}-{component}{suffix}", "labels": labels(name, component)},
        "immutable": True,
        "data": {component: base64.b64encode(data).decode()},
    }


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,44}[a-z0-9])?", name):
        raise InputError(
            f"{name!r} can't be a run's name on a cluster; use at most 46 lower-case letters, "
            "digits and inner hyphens, and start with a letter"
        )


def _start(
    program: str, arguments: list[str], out: IO[bytes] | None = None
) -> "subprocess.Popen[bytes]":
    if not shutil.which(program):
        raise InputError(f"this needs {program} on the PATH")
    # These would send Helm to another place than kubectl.
    variables = {k: x for k, x in os.environ.items() if not re.match("HELM_(KUBE|NAMESPACE)", k)}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [program, *arguments], stdin=pipe, stdout=out or pipe, stderr=pipe, env=variables
    )


def _finish(process: "subprocess.Popen[bytes]", given: object) -> str:
    with process:
        try:
            output, errors = process.communicate(json.dumps(given).encode() if given else b"")
        finally:
            process.terminate()  # Killing Helm would leave its release locked.
    if process.returncode:
        lines = errors.decode(errors="replace").splitlines()
        if cause := next(filter(None, map(final_error_in, lines)), None):
            raise RunError(cause)
        told = " ".join(x.strip() for x in lines if not re.match(r"[EWI]\d{4} |level=", x))
        program = process.args[0] if isinstance(process.args, list) else ""
        raise RunError(f"{program} failed: {re.sub('^[Ee]rror: ', '', told).strip()}")
    return (output or b"").decode(errors="replace")
