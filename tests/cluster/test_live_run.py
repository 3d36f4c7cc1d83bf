"""One release that trains without end, and what its user and its cluster do to it."""

import json
import re
from pathlib import Path

import pytest

from pronk.runtime.security import Security
from tests.support.calls import refusals
from tests.support.cluster import CHART, Release, wait_for


@pytest.fixture(scope="module")
def release(cluster, prometheus):
    release = Release(cluster, "live")
    release.notes = release.install(
        "actors.count=1",
        "config.stop.return_mean=null,config.stop.steps=null",
        "config.checkpoint.every_seconds=3600",
    )
    release.trains_on(actors=1)
    return release


def test_actors_scale_up_to_nothing_and_back_with_the_same_learner_and_token(release):
    learner, token = release.pods("learner"), release.token()
    release.upgrade("actors.count=4")
    release.trains_on(actors=4)
    release.upgrade("actors.count=0")
    release.wait_for_status(lambda status: status["limited_by"] == "no_actors")
    release.upgrade("actors.count=2")
    assert release.trains_on(actors=2)["incarnation"] == 1
    assert (release.pods("learner"), release.token()) == (learner, token)


def test_a_new_replica_of_the_store_gets_weights_and_actors(release, prometheus):
    release.upgrade("actors.count=2,weights.replicas=2")
    release.trains_on(actors=2, replicas=2)
    busy = "rate(pronk_weights_fetches_total[10s]) > 1"
    wait_for(lambda: len(prometheus("query", query=busy)["result"]) == 2)
    release.upgrade("weights.replicas=1")
    release.trains_on(actors=2, replicas=1)


def test_every_query_of_the_dashboard_and_the_alerts_has_data(cluster, release, prometheus):
    dashboard = json.loads((CHART / "files/dashboard.json").read_text())
    titles = [panel["title"] for panel in dashboard["panels"]]
    # This run has one agent. tests/end_to_end/test_agents.py checks the series of the last row.
    panels = dashboard["panels"][: titles.index("How do the agents do?")]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    assert len(queries) > 30
    selector = 'namespace=~"$namespace", run=~"$run"'
    assert all(q.count(selector) == len(re.findall(r"\b(pronk|process)_", q)) for q in queries)
    queries += set(re.findall(r"pronk_\w+\{.*?\}", (CHART / "files/alerts.yaml").read_text()))

    def answer(query, run):
        variables = {"$namespace": cluster.namespace, "$run": run, "$__rate_interval": "1m"}
        for name, value in variables.items():
            query = query.replace(name, value)
        return [x for x in prometheus("query", query=query)["result"] if x["value"][1] != "NaN"]

    wait_for(lambda: answer("rate(pronk_actor_env_steps_total[1m])", "live"))
    # test_autoscaler.py has a run with the first two, and test_chart.py checks the last.
    lacking = re.compile("eval_return_mean|success_rate|DCGM_")
    assert [x for x in queries if not (answer(x, "live") or lacking.search(x))] == []
    assert [query for query in queries if "$run" in query and answer(query, "another")] == []
    for variable, expected in zip(
        dashboard["templating"]["list"][1:], (cluster.namespace, "live"), strict=True
    ):
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert {series["metric"][label] for series in answer(selector, "")} == {expected}


def test_the_chart_test_passes_and_the_notes_status_command_works(cluster, release):
    assert "the limit: " in cluster.helm("test", release.name, "--logs")
    command = re.search(r"kubectl -n \S+ (exec .*)", release.notes)[1].split()
    assert "the limit: " in cluster.kubectl(*command)


@pytest.mark.parametrize("service", ["learner", "weights"])
def test_every_call_refuses_a_wrong_token(release, service):
    wait_for(lambda: len(release.get("pods", service)) == 1)
    assert not any(refusals(service, release.address(service), release.security()))
    for said in refusals(service, release.address(service), Security("wrong")):
        assert "the token is wrong" in said


def test_the_token_is_in_no_log_pod_or_file_of_the_run(cluster, release):
    seen = cluster.kubectl("logs", "-l", "run", "--tail=-1") + json.dumps(release.get("pods"))
    assert "listening on" in seen
    files = [path for path in release.fetch().rglob("*") if path.is_file()]
    assert len(files) >= 4
    assert release.token() not in b"".join([seen.encode(), *map(Path.read_bytes, files)])


@pytest.mark.parametrize("component", ["actors", "weights", "learner"])
def test_the_run_goes_on_when_a_pod_is_deleted(cluster, release, component):
    before = release.trains_on()
    pods = release.pods(component)
    cluster.kubectl("delete", "pod", pods[0])
    wait_for(lambda: len(release.pods(component)) == len(pods))
    incarnation = before["incarnation"] + (component == "learner")
    resumed = release.wait_for_status(lambda status: status["incarnation"] == incarnation)
    assert resumed["batches"] >= before["batches"]
    release.trains_on(actors=before["actors"], replicas=1)
    assert not release.get("jobs", "learner")[0]["status"].get("failed")  # No retry was spent.


def test_a_new_learning_rate_takes_effect_from_the_checkpoint_and_rolls_back(cluster, release):
    release.trains_on()
    before = release.wait_for_status(lambda status: "lr" in status["metrics"])
    release.upgrade("config.algo.lr=1e-4")
    resumed = release.wait_for_status(lambda s: s["incarnation"] == before["incarnation"] + 1)
    assert resumed["batches"] >= before["batches"]
    after = release.wait_for_status(lambda status: "lr" in status["metrics"])
    assert after["metrics"]["lr"] == pytest.approx(1e-4) != before["metrics"]["lr"]

    cluster.helm("rollback", release.name, "--wait")
    back = release.wait_for_status(lambda status: status["metrics"].get("lr", 0) > 1e-3)
    assert back["batches"] >= after["batches"]
