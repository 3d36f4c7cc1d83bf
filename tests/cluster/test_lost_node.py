"""A learner on a node that doesn't answer, which is a Node with no kubelet."""

import json

from tests.support.cluster import Release, wait_for

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def test_the_learner_is_replaced_and_no_retry_is_spent(cluster):
    name, release = f"{cluster.namespace}-lost", Release(cluster, "lost", volume=False)
    room = {"cpu": "64", "memory": "64Gi", "pods": "9"}
    ready = {"type": "Ready", "status": "True"}
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"node": name}},
        "spec": {"taints": [{"key": name, "effect": "NoSchedule"}]},
        "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
    }
    prefers = {"matchExpressions": [{"key": "node", "operator": "In", "values": [name]}]}
    affinity = {PREFERRED: [{"weight": 100, "preference": prefers}]}
    learner = {
        "affinity": {"nodeAffinity": affinity},
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
    }
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(node))
    try:
        release.install(
            "actors.count=0,storage.url=file:///tmp/run",  # A volume might be held to one node.
            flags=["--set-json", f"learner={json.dumps(learner)}"],
        )
        wait_for(
            lambda: [x["spec"].get("nodeName") for x in release.get("pods", "learner")] == [name]
        )
        (lost,) = release.get("pods", "learner")
        # Kubernetes would take two minutes to taint the node and let the grace period pass.
        cluster.kubectl("taint", "node", name, "lost:NoExecute")
        wait_for(lambda: "deletionTimestamp" in release.get("pods", "learner")[0]["metadata"])
        cluster.kubectl("delete", "pod", lost["metadata"]["name"], "--now", "--wait=false")
        release.wait_for_status(lambda status: status["incarnation"] == 1)
    finally:
        cluster.kubectl("delete", "node", name)
    (role,) = release.get("roles", "sweeper")
    assert all(x["verbs"] == ["list"] or x["resourceNames"] for x in role["rules"])
    assert not release.get("jobs", "learner")[0]["status"].get("failed")
