"""The table of `pronk list`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from pronk.errors import RunError
from pronk.launch.cluster.problems import problems_of
from pronk.launch.cluster.state import RunState, all_runs
from pronk.launch.cluster.tools import Cluster, Resource
from pronk.runs.summary import summarize
from pronk.runtime.logs import entry_in


def list_runs(cluster: Cluster) -> list[dict[str, Any]]:
    """Returns what `pronk list --json` prints."""
    runs = all_runs(cluster)
    events = cluster.warnings() if any(run.jobs_without_pods for run in runs) else []
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda run: _describe(cluster, run, events), runs))


def format_runs(runs: list[dict[str, Any]]) -> str:
    if not runs:
        return "There are no runs in this namespace of the cluster."
    rows = [["name", "what", "submitter", "age", "state", "actors", "progress"]]
    for run in runs:
        progress = run["problem"] or (summarize(run["metrics"]) if run["metrics"] else "")
        actors = f"{run['actors']}/{run['wanted_actors']}"
        age = _age(datetime.now(UTC) - datetime.fromisoformat(run["created"]))
        rows.append(
            [run["name"], run["what"], run["submitter"], age, run["state"], actors, progress]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _age(age: timedelta) -> str:
    """Returns it in the largest unit of which it has two."""
    seconds = max(int(age.total_seconds()), 0)
    units = {"d": 86400, "h": 3600, "m": 60}
    fitting = (f"{seconds // size}{unit}" for unit, size in units.items() if seconds >= 2 * size)
    return next(fitting, f"{seconds}s")


def _describe(cluster: Cluster, run: RunState, events: list[Resource]) -> dict[str, Any]:
    actors = run.of_kind("Deployment", "actors")
    problem = next(problems_of(run, events), None)
    return {
        "name": run.name,
        "what": run.record.get("what", "").removeprefix("env.id="),
        "submitter": run.record.get("submitter", ""),
        "created": run.created.isoformat(),
        "state": run.summary,
        "actors": sum(x["status"].get("readyReplicas", 0) for x in actors),
        "wanted_actors": sum(x["spec"]["replicas"] for x in actors),
        "problem": problem and problem.text,
        "metrics": _latest_metrics(cluster, run),
    }


def _latest_metrics(cluster: Cluster, run: RunState) -> dict[str, Any] | None:
    for pod in run.learner_pods[-1:]:
        with suppress(RunError):  # It may not have started.
            log = cluster.kubectl("logs", pod["metadata"]["name"], "-c=learner", "--tail=40")
            lines = (entry_in(line).get("metrics") for line in reversed(log.splitlines()))
            return next(filter(None, lines), None)
    return None
