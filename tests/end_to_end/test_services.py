"""The three programs, started by hand."""

import json
import signal
import socket
import statistics

import pytest

from pronk.runs.directory import RunDirectory
from tests.support.pipeline import make_config, toy
from tests.support.processes import pronk, read_lines, wait_for

QUICK = {"metrics": {"every_seconds": 0.1}, "checkpoint": {"every_seconds": 0.3}}


def test_services_start_in_any_order_and_actors_come_and_go(processes):
    first = processes.actor()
    wait_for(lambda: "waiting for the learner" in first.output())
    learner = processes.learner(make_config(**QUICK))
    wait_for(lambda: "waiting for the weight store" in first.output())
    store = processes.weights()
    processes.wait_for_batches()

    second = processes.actor()
    wait_for(lambda: processes.status().actors == 2)
    first.send_signal(signal.SIGSTOP)
    processes.wait_for_batches(30)
    first.kill()
    processes.wait_for_batches()

    wait_for(lambda: processes.status().metrics.get("actors") == 1)
    samples = learner.scrape() | second.scrape() | store.scrape()
    for name in (
        *(f"actor_seconds_total:{p}" for p in ("stepping", "inference", "waiting_for_credit")),
        *(f"learner_seconds_total:{phase}" for phase in ("waiting_for_data", "updating")),
        *(f"learner_{n}" for n in ("value_loss", "entropy", "grad_norm", "lr", "return_mean")),
        *(f"weights_{n}" for n in ("publishes_total", "fetches_total", "seconds_total:sending")),
    ):
        assert samples[f"pronk_{name}"] > 0, name
    for name in ("policy_loss", "kl", "explained_variance", "rho_clipped"):
        assert f"pronk_learner_{name}" in samples

    second.terminate()
    assert second.wait(60) == 128 + signal.SIGTERM
    wait_for(lambda: processes.status().actors == 0)
    lines = read_lines(processes.run_dir / "metrics.jsonl")
    assert 0 < statistics.median(line["policy_lag_mean"] or 0 for line in lines[-5:]) <= 4


def test_a_run_outlives_its_store_and_its_learner_and_then_dismisses_its_actors(processes):
    store, actor = processes.weights(), processes.actor()
    learner = processes.learner(make_config(**QUICK))
    processes.wait_for_batches()
    store.kill()
    store.wait()
    processes.weights()
    processes.wait_for_batches(20)

    checkpoints = RunDirectory(processes.run_dir).checkpoints
    wait_for(checkpoints.names)
    processes.wait_for_batches()
    learner.kill()
    learner.wait()
    saved = checkpoints.load().progress
    goal = saved.env_steps + 5000
    learner = processes.learner(make_config(**QUICK, stop={"steps": goal}), "--set=algo.lr=1e-6")

    assert (learner.wait(90), actor.wait(90)) == (0, 0)
    assert "registered as actor 2.1" in actor.output()
    result = json.loads((processes.run_dir / "result.json").read_text())
    assert (result["incarnation"], round(result["lr"], 9)) == (2, 1e-6)
    assert goal <= result["env_steps"] < goal + 32
    assert result["env_steps"] == result["trained_steps"] + result["dropped_steps"]
    assert result["seconds"] > saved.seconds
    assert saved.batches + 150 < result["batches"] < saved.batches + 200


def test_a_later_replica_gets_weights_and_half_the_actors_and_can_be_lost(processes):
    spare = processes.ports.take()
    first, _, _ = processes.weights(), processes.actor(), processes.actor()
    stores = f"--weights={processes.weights_address},localhost:{spare.port}"
    learner = processes.learner(make_config(**QUICK), stores)
    wait_for(lambda: processes.status().actors == 2)
    processes.wait_for_batches()

    second = processes.service("weights", "--listen", spare)
    wait_for(lambda: processes.status().replicas == 2)
    before = first.scrape()["pronk_weights_fetches_total"]
    wait_for(lambda: second.scrape()["pronk_weights_fetches_total"] > 20)
    wait_for(lambda: first.scrape()["pronk_weights_fetches_total"] > before + 20)
    published = learner.scrape()["pronk_learner_publishes_total"]
    assert published <= 2 * (processes.status().version.batches + 1)

    first.kill()
    wait_for(lambda: processes.status().replicas == 1)
    processes.wait_for_batches(20)
    assert processes.status().actors == 2


@pytest.mark.slow
def test_an_actor_that_stays_sleeps_through_the_finish_and_works_when_the_run_goes_on(processes):
    processes.weights()
    actor = processes.actor("--stay")
    assert processes.learner(make_config(stop={"steps": 100})).wait(90) == 0
    wait_for(lambda: "sleeping until" in actor.output())
    assert processes.learner(make_config(stop={"steps": 1000})).wait(90) == 0
    assert actor.poll() is None


def test_status_names_slow_actors_as_the_limit_and_then_their_absence(processes):
    processes.weights()
    actor = processes.actor()
    learner = processes.learner(
        make_config(toy("Slow"), env={"kwargs": {"seconds": 0.01}}, algo={"max_lag": 4}, **QUICK)
    )
    wait_for(lambda: processes.status().advice.wanted_actors == 5)
    report = json.loads(pronk("status", processes.learner_address, "--json").stdout)
    assert (report["limited_by"], report["wanted_actors"], report["actors"]) == ("actors", 5, 1)
    assert "Raise actors.count to" in report["advice"]
    samples = learner.scrape()
    assert samples["pronk_learner_wanted_actors"] == 5  # All that algo.max_lag lets work.
    assert samples["pronk_learner_limited_by:actors"] == 1
    actor.kill()
    wait_for(lambda: processes.status().advice.limited_by == "no_actors")
    assert "No actor is connected" in pronk("status", processes.learner_address).stdout


def test_status_shows_an_actors_traceback_and_endless_failure_ends_the_learner(processes):
    processes.weights()
    settings = {"env": {"kwargs": {"how": "raises"}}, "actors": {"patience_seconds": 0.1}}
    learner = processes.learner(make_config(toy("Broken"), **settings))
    assert processes.actor().wait(90) == 1
    shown = pronk("status", processes.learner_address).stdout
    assert f"on {socket.gethostname()}: RuntimeError: the [simulator] fell over" in shown
    assert "tests/support/envs.py" in shown
    processes.actor().wait(90)
    assert learner.poll() is None
    processes.actor()
    assert learner.wait(90) == 1
    assert "actors have failed 3 times" in learner.output().splitlines()[-1]
