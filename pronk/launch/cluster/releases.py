"""Installs, scales and deletes the Helm release of a run."""

import base64
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pronk.config.yaml_text import parse_yaml
from pronk.errors import InputError, RunError
from pronk.launch.cluster.replacing import check_can_resume, check_may_replace, submitter
from pronk.launch.cluster.state import find_run, look
from pronk.launch.cluster.submission import Shipping, Submission, prepare, without_planned_memory
from pronk.launch.cluster.tools import CHART, Cluster, check_name, secret_of, selector

_SUBMITTED = "what", "config", "configText", "code"
_KINDS_WITHOUT_DATA = (
    "cronjobs,jobs,deployments,services,poddisruptionbudgets,networkpolicies,serviceaccounts,"
    "roles,rolebindings"
)
_SECONDS_TO_STOP = 90


def submit(
    cluster: Cluster,
    name: str,
    what: str,
    overrides: Mapping[str, Any],
    shipping: Shipping,
    confirm: Callable[[str], bool] = lambda _: False,
) -> None:
    """Starts a run, or restarts it from its checkpoint. It keeps the chart values that it had.

    `confirm` is told why to think twice before the run of that name is replaced.
    """
    check_name(name)
    submission = prepare(name, what, overrides, shipping.code)
    state, release = look(cluster, name), _release(cluster, name)
    check_can_resume(cluster, state, what, overrides, confirm)
    check_may_replace(state, confirm)
    submission.values["submitter"] = submitter()
    earlier = _values(cluster, name) if release else _kept_values(cluster, name)
    earlier = {key: value for key, value in earlier.items() if key not in _SUBMITTED}
    with _values_flags(submission, without_planned_memory(earlier), shipping) as flags:
        run_dir = _render_record(cluster, name, flags)["runDir"]
        if (before := state.record.get("runDir", run_dir)) != run_dir:
            raise InputError(
                f"{name} is kept in {before}, and can't move to {run_dir}; use a new name"
            )
        old_secrets = _code_secrets(cluster, name)
        for secret in submission.secrets:
            if secret["metadata"]["name"] not in old_secrets:
                cluster.kubectl("create", "--filename=-", given=secret)
        if state.job and state.outcome == "Failed":  # Only a new Job tries again.
            cluster.kubectl("delete", "job", state.job["metadata"]["name"])
        _upgrade(cluster, name, release, "--install", *flags)
    replaced = old_secrets - {*submission.values["code"]["secrets"]}
    if unused := replaced and replaced - _secrets_in_history(cluster, name):
        cluster.kubectl("delete", "secrets", "--ignore-not-found", *unused)


def run_dir_for(cluster: Cluster, name: str, shipping: Shipping) -> str:
    """Returns the run directory that a new run of this name would have."""
    with _values_flags(Submission({}, {}, []), {}, shipping) as flags:
        return _render_record(cluster, name, flags)["runDir"]


def scale(cluster: Cluster, name: str, actors: int) -> None:
    state = find_run(cluster, name)
    if state.outcome or not state.job:
        raise InputError(f"{name} has {state.summary}, and so has no actors to scale")
    release = _release(cluster, name)
    values = _values(cluster, name) if release else {}
    if values.get("actors", {}).get("autoscaler", {}).get("enabled"):
        raise InputError(f"an autoscaler sets the number of {name}'s actors")
    config = values.get("config") or parse_yaml(values.get("configText", ""), "configText") or {}
    if config.get("reproducible"):
        raise InputError(f"{name} is reproducible, and so has exactly actors.count actors")
    if release and _is_of_this_chart(cluster, name, values):
        _upgrade(cluster, name, release, "--reuse-values", f"--set=actors.count={actors}")
    else:  # An upgrade of another release's run would give it new images, and restart it.
        cluster.kubectl("scale", f"deployment/{name}-actors", f"--replicas={actors}")


def delete(cluster: Cluster, name: str, *, purge: bool) -> str:
    """Stops a run, which first saves a checkpoint. Returns what is left of it, in words."""
    state = find_run(cluster, name)
    if _release(cluster, name):
        if not purge:
            _keep_values(cluster, name)
        cluster.helm("uninstall", name)
    elif state.is_installed:
        cluster.kubectl("delete", _KINDS_WITHOUT_DATA, selector(name), "--wait=false")
    cluster.kubectl("delete", "secrets", selector(name, "" if purge else "code"))
    waiting = "--for=delete", f"--timeout={_SECONDS_TO_STOP}s"
    cluster.kubectl("wait", "pods", selector(name, "learner"), *waiting)
    if not purge:
        return (
            f"Stopped {name}, and kept its run directory for `pronk fetch` or another submit.\n"
            f"To delete that too: {cluster.command('delete', name, '--purge')}"
        )
    cluster.kubectl("delete", "pvc,configmaps", selector(name), "--wait=false")
    if state.claims:
        return f"Deleted {name} and its volume claim."
    return f"Deleted {name}. Its run directory is on storage of your own, and is still there."


def _release(cluster: Cluster, name: str) -> dict[str, Any]:
    """Returns Helm's metadata of the release, or `{}` if it is not installed."""
    try:
        release = dict(json.loads(cluster.helm("get", "metadata", name, "--output=json")))
    except RunError as error:
        if "release: not found" in str(error):
            return {}
        raise
    if (chart := release["chart"]) != "pronk":
        raise InputError(f"the Helm release {name} is of the chart {chart}; choose another name")
    return release


def _values(cluster: Cluster, name: str) -> dict[str, Any]:
    return json.loads(cluster.helm("get", "values", name, "--output=json")) or {}


def _secrets_in_history(cluster: Cluster, name: str) -> set[str]:
    """Returns the code of every revision that `helm rollback` can return to."""
    secrets = set()
    for entry in json.loads(cluster.helm("history", name, "--output=json")):
        flags = f"--revision={entry['revision']}", "--output=json"
        values = json.loads(cluster.helm("get", "values", name, *flags)) or {}
        secrets.update(values.get("code", {}).get("secrets", ()))
    return secrets


def _is_of_this_chart(cluster: Cluster, name: str, values: Mapping[str, Any]) -> bool:
    """Whether this chart would give a release the learner that it has. Its name is a hash."""
    with _values_flags(Submission({}, {}, []), values, Shipping()) as flags, suppress(RunError):
        only = "--show-only=templates/learner.yaml", "--kube-version=1.29"
        job = parse_yaml(cluster.helm("template", name, str(CHART), *only, *flags), "the chart")
        return f"name: {job['metadata']['name']}\n" in cluster.helm("get", "manifest", name)
    return False


def _keep_values(cluster: Cluster, name: str) -> None:
    """Saves a release's values for its next submit. They may hold keys, and so go in a Secret."""
    secret = secret_of(name, "values", "", json.dumps(_values(cluster, name)).encode())
    cluster.kubectl("delete", "secrets", selector(name, "values"))
    cluster.kubectl("create", "--filename=-", given=secret)


def _kept_values(cluster: Cluster, name: str) -> dict[str, Any]:
    for secret in cluster.get("secrets", selector(name, "values")):
        return dict(json.loads(base64.b64decode(secret["data"]["values"])))
    return {}


@contextmanager
def _values_flags(
    submission: Submission, earlier: Mapping[str, Any], shipping: Shipping
) -> Iterator[list[str]]:
    """Yields Helm's flags for all the values, of which the later ones win."""
    with TemporaryDirectory() as folder:

        def saved(name: str, values: Mapping[str, Any]) -> str:
            (path := Path(folder, name)).write_text(json.dumps(values, ensure_ascii=False), "utf-8")
            return str(path)

        files = [saved("defaults", submission.defaults), saved("earlier", earlier)]
        files += [*shipping.values_files, saved("values", submission.values)]
        yield [f"--values={x}" for x in files] + [f"--set={x}" for x in shipping.chart_settings]


def _render_record(cluster: Cluster, name: str, flags: list[str]) -> dict[str, str]:
    """Renders the chart here, which finds any wrong value before the cluster is changed."""
    only = "--show-only=templates/record.yaml"
    try:
        text = cluster.helm("template", name, str(CHART), only, "--kube-version=1.29", *flags)
    except RunError as error:
        raise InputError(str(error)) from None
    return dict(parse_yaml(text, "the chart")["data"])


def _code_secrets(cluster: Cluster, name: str) -> set[str]:
    listed = cluster.kubectl("get", "secrets", selector(name, "code"), "--output=name")
    return {line.removeprefix("secret/") for line in listed.split()}


def _upgrade(cluster: Cluster, name: str, release: Mapping[str, Any], *flags: str) -> None:
    # With server-side apply, Helm refuses to undo a `kubectl scale` unless it is told to.
    forcing = ["--force-conflicts"] * (release.get("applyMethod") == "ssa")
    cluster.helm("upgrade", name, str(CHART), *flags, *forcing)
