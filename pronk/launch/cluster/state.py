"""What the cluster holds of each run."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from urllib.parse import urlencode

from pronk.errors import InputError, suggest
from pronk.launch.cluster.tools import Cluster, Resource, check_name, label_key, label_of, selector
from pronk.launch.pod.api import outcome_of

_KINDS = "jobs,deployments,replicasets,pvc,configmaps,serviceaccounts"
_NUMEROUS = "actors", "clients"
_SAMPLED_PODS = 8


class RunState(NamedTuple):
    """A run's resources, without those that are being deleted.

    Of its actors and clients it has only a few pods, and those only while some are not ready.
    """

    name: str
    resources: list[Resource]

    def of_kind(self, kind: str, component: str = "") -> list[Resource]:
        """Returns them oldest first."""
        found = (x for x in self.resources if x["kind"] == kind)
        found = (x for x in found if component in ("", label_of(x, "component")))
        return sorted(found, key=lambda x: str(x["metadata"]["creationTimestamp"]))

    @property
    def job(self) -> Resource | None:
        """The learner's Job."""
        return next(reversed(self.of_kind("Job", "learner")), None)

    @property
    def outcome(self) -> str | None:
        """Complete or Failed. The record keeps it once the Job has expired."""
        if self.job:
            return outcome_of(self.job)
        return self.record.get("outcome") if self.is_installed else None

    @property
    def is_installed(self) -> bool:
        """Whether it is there to train, or has ended and has not been deleted."""
        return bool(self.job or self.of_kind("Deployment") or self.of_kind("ServiceAccount"))

    @property
    def is_suspended(self) -> bool:
        return bool(self.job and self.job["spec"].get("suspend"))

    @property
    def created(self) -> datetime:
        """When the run was first submitted."""
        return min(
            datetime.fromisoformat(x["metadata"]["creationTimestamp"]) for x in self.resources
        )

    @property
    def claims(self) -> list[Resource]:
        return self.of_kind("PersistentVolumeClaim")

    @property
    def record(self) -> dict[str, str]:
        """The data of the chart's record.yaml."""
        return next((dict(x["data"]) for x in self.of_kind("ConfigMap", "record")), {})

    @property
    def learner_pods(self) -> list[Resource]:
        """The pods of the present Job, oldest first."""
        return self.pods_of(self.job) if self.job else []

    @property
    def jobs_without_pods(self) -> list[Resource]:
        """The Jobs that should have a pod, and for which the cluster may have refused one."""
        waiting = (
            x for x in self.of_kind("Job") if not (outcome_of(x) or x["spec"].get("suspend"))
        )
        return [job for job in waiting if not self.pods_of(job)]

    def pods_of(self, job: Resource) -> list[Resource]:
        return self._owned_by(job, "Pod")

    @property
    def present_pods(self) -> list[Resource]:
        """Each Job's newest pod, and those that each Deployment's present template has made."""
        jobs = [
            x for x in self.of_kind("Job") if x is self.job or label_of(x, "component") != "learner"
        ]
        pods = [pod for job in jobs for pod in self.pods_of(job)[-1:]]
        for deployment in self.of_kind("Deployment"):
            observed = deployment["status"].get("observedGeneration")
            if observed == deployment["metadata"]["generation"]:
                sets = self._owned_by(deployment, "ReplicaSet")
                for newest in sorted(sets, key=_revision)[-1:]:
                    pods += self._owned_by(newest, "Pod")
        return pods

    @property
    def summary(self) -> str:
        if self.outcome:
            return "finished" if self.outcome == "Complete" else "failed"
        if not self.job:
            return "stopped"
        if self.is_suspended:
            return "suspended"
        return "running" if self.job["status"].get("ready") else "starting"

    def _owned_by(self, owner: Resource, kind: str) -> list[Resource]:
        return [
            resource
            for resource in self.of_kind(kind)
            for reference in resource["metadata"].get("ownerReferences", [])
            if reference["uid"] == owner["metadata"]["uid"]
        ]


def _revision(replica_set: Resource) -> int:
    return int(replica_set["metadata"]["annotations"]["deployment.kubernetes.io/revision"])


def look(cluster: Cluster, name: str) -> RunState:
    return next(iter(all_runs(cluster, name)), RunState(name, []))


def find_run(cluster: Cluster, name: str) -> RunState:
    """As `look`, but it raises if there is no such run."""
    check_name(name)
    if not (found := all_runs(cluster, name)):
        hint = suggest(name, (run.name for run in all_runs(cluster)))
        raise InputError(f"there is no run {name!r} in this namespace of the cluster{hint}")
    return found[0]


def all_runs(cluster: Cluster, name: str = "") -> list[RunState]:
    by_name = defaultdict(list)
    for resource in _resources(cluster, name):
        is_expirer = label_of(resource, "component") == "expirer"  # No training depends on it.
        if not (is_expirer or "deletionTimestamp" in resource["metadata"]):
            by_name[label_of(resource, "instance")].append(resource)
    runs = (RunState(*item) for item in sorted(by_name.items()))
    return [run for run in runs if run.job or run.record or run.claims]


def _resources(cluster: Cluster, name: str) -> list[Resource]:
    """Its cost doesn't grow with the number of actors."""
    component = label_key("component")
    numerous = ",".join(_NUMEROUS)
    found = cluster.get(_KINDS, selector(name))
    found += cluster.get("pods", f"{selector(name)},{component} notin ({numerous})")
    for replica_set in [x for x in found if x["kind"] == "ReplicaSet"]:
        is_short = replica_set["status"].get("readyReplicas", 0) < replica_set["spec"]["replicas"]
        if is_short and label_of(replica_set, "component") in _NUMEROUS:
            found += _some_pods(cluster, replica_set)
    return found


def _some_pods(cluster: Cluster, replica_set: Resource) -> Iterator[Resource]:
    """Yields a few pending pods and a few others. `kubectl get` would ask for every page."""
    path = f"/api/v1/namespaces/{replica_set['metadata']['namespace']}/pods"
    labels = ",".join(map("=".join, replica_set["spec"]["selector"]["matchLabels"].items()))
    for phase in "status.phase=Pending", "status.phase!=Pending":
        query = urlencode({"labelSelector": labels, "fieldSelector": phase, "limit": _SAMPLED_PODS})
        page = json.loads(cluster.kubectl("get", f"--raw={path}?{query}", "--request-timeout=30s"))
        yield from (pod | {"kind": "Pod"} for pod in page["items"])
