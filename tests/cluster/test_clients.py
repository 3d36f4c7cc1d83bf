"""Environments in clients, and the server of a saved policy."""

import base64

import gymnasium

import pronk
from tests.support.cluster import Release, wait_for

SMALL = [f"{name}.resources.requests.cpu=50m" for name in ("clients", "server")]


def client_of(cluster, name, service):
    path = "-o=jsonpath={.data.client-token}"
    token = base64.b64decode(cluster.kubectl("get", f"secret/{name}-token", path)).decode()
    address = wait_for(
        lambda: cluster.tunnel("port-forward", f"service/{name}-{service}", ":50060")
    )
    return pronk.connect(str(address), security=pronk.Security(token))


def test_one_setting_moves_the_environments_into_clients_and_replicas_serve_the_result(cluster):
    release = Release(cluster, "seed")
    settings = "what=CartPole-v1", "config.actors.clients=2", "config.stop.return_mean=100"
    release.install(*settings, *SMALL, "actors.count=1", "server.replicas=2")
    wait_for(lambda: any(x["status"].get("succeeded") for x in release.get("jobs", "learner")))
    wait_for(lambda: not release.get("pods", "clients"))
    assert release.result()["stopped_by"] == "return_mean"
    wait_for(lambda: release.get("deployments", "server")[0]["status"].get("readyReplicas") == 2)
    with client_of(cluster, "seed", "server") as client:
        assert max(client.play(gymnasium.make("CartPole-v1"), episodes=10)) > 60
    cluster.helm("uninstall", "seed")


def test_a_run_is_planned_for_a_client_outside_the_cluster(cluster):
    release = Release(cluster, "outside")
    release.install("what=remote", "config.stop.steps=2048", "actors.count=1")
    wait_for(
        lambda: any(x["status"].get("readyReplicas") for x in release.get("deployments", "actors"))
    )
    with client_of(cluster, "outside", "actors") as client:
        assert client.play(gymnasium.make("CartPole-v1"))
    assert wait_for(release.result)["updates"] > 0
    cluster.helm("uninstall", "outside")
