"""Runs in a namespace that a team shares, with a quota and a queue."""

import json
import subprocess

import pytest

from tests.support.cluster import Release, wait_for

LIMITS = [f"{x}.resources.limits.cpu=2" for x in ("learner", "actors", "weights")]
KINDS = "all,configmaps,secrets,pvc,serviceaccounts,roles,rolebindings,networkpolicies,pdb"


@pytest.fixture(scope="module", autouse=True)
def _quota(cluster):
    cluster.kubectl("create", "quota", "team", "--hard=limits.cpu=100")


def components_with_pods(release):
    pods = (x for x in release.get("pods") if x["status"]["phase"] not in ("Succeeded", "Failed"))
    return {x["metadata"]["labels"]["app.kubernetes.io/component"] for x in pods}


def test_a_queued_run_has_pods_only_while_it_is_admitted_and_is_not_evicted(cluster):
    """Kueue admits and preempts a Job by setting `suspend`, as this test does."""
    release = Release(cluster, "queued")

    def suspend(value):
        (job,) = release.get("jobs", "learner")
        patch = json.dumps({"spec": {"suspend": value}})
        cluster.kubectl("patch", "job", job["metadata"]["name"], "--type=merge", "-p", patch)

    endless = "config.stop.return_mean=off,config.stop.steps=off"
    release.install(*LIMITS, endless, "queue=main,suspend=true,commonLabels.team=rl")
    wait_for(lambda: release.pods("sweeper"))
    assert "scaled up" not in cluster.kubectl("get", "events").lower()
    run = cluster.listed("queued")
    assert (run["state"], run["problem"]) == ("suspended", "the run waits in the queue main")

    suspend(False)
    before = release.trains_on(actors=2)
    labels = [(x["kind"], x["metadata"]["labels"]) for x in release.get(KINDS)]
    assert {x.get("team") for _, x in labels} == {"rl"}
    in_queue = [kind for kind, x in labels if x.get("kueue.x-k8s.io/queue-name") == "main"]
    assert sorted(in_queue) == ["Deployment", "Deployment", "Job"]

    (learner,) = release.pods("learner")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": learner}}
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/{learner}/eviction"
    command = ["kubectl", *cluster.flags, "create", f"--raw={path}", "--filename=-"]
    refused = subprocess.run(command, input=json.dumps(eviction), capture_output=True, text=True)
    assert "disruption budget" in refused.stderr

    suspend(True)
    wait_for(lambda: components_with_pods(release) == {"sweeper"})
    suspend(False)
    assert release.trains_on(actors=2, incarnation=2)["batches"] > before["batches"]
    cluster.helm("uninstall", release.name)


def test_a_refused_sweeper_is_named_and_an_expired_run_keeps_its_outcome_and_data(cluster):
    release = Release(cluster, "brief")
    settings = "config.stop.steps=2048", "helpers.resources.limits=null"
    release.install(*LIMITS, *settings)
    wait_for(lambda: "refuses the sweeper" in (cluster.listed("brief")["problem"] or ""))

    release.upgrade("helpers.resources.limits.cpu=1", "expireAfterHours=0.003")
    wait_for(lambda: not (release.get("jobs") or release.get("pods")))
    wait_for(lambda: not release.get("cronjobs,deployments,services,pods"))
    assert cluster.listed("brief")["state"] == "finished"
    assert release.result()["stopped_by"] == "steps"

    release.upgrade("config.stop.steps=4096", "expireAfterHours=168")
    wait_for(
        lambda: release.get("jobs", "learner") and cluster.listed("brief")["state"] == "finished"
    )
    assert release.result()["env_steps"] >= 4096
