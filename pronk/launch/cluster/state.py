"""What the cluster holds of each run."""

from collections import defaultdict
from typing import NamedTuple

from pronk.errors import InputError, suggest
from pronk.launch.cluster.tools import Cluster, Resource, check_name, label_of, selector
from pronk.launch.pod.api import outcome_of

_KINDS = "jobs,deployments,replicasets,pods,pvc,configmaps"


class RunState(NamedTuple):
    """A run's resources, without those that are being deleted."""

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
        return outcome_of(self.job) if self.job else None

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
        return self._owned_by(self.job, "Pod") if self.job else []

    @property
    def present_pods(self) -> list[Resource]:
        """The newest learner's pod, and those that each Deployment's present template has made."""
        pods = self.learner_pods[-1:]
        for deployment in self.of_kind("Deployment"):
            observed = deployment["status"].get("observedGeneration")
            if observed == deployment["metadata"]["generation"]:
                sets = self._owned_by(deployment, "ReplicaSet")
                for newest in sorted(sets, key=_revision)[-1:]:
                    pods += self._owned_by(newest, "Pod")
        return pods

    @property
    def summary(self) -> str:
        if not self.job:
            return "stopped"
        if self.outcome:
            return "finished" if self.outcome == "Complete" else "failed"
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
    for resource in cluster.get(_KINDS, selector(name)):
        if "deletionTimestamp" not in resource["metadata"]:
            by_name[label_of(resource, "instance")].append(resource)
    runs = (RunState(*item) for item in sorted(by_name.items()))
    return [run for run in runs if run.job or run.record or run.claims]
