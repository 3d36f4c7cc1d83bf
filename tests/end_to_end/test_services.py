"""The three programs, started by hand."""

import json
import signal

from pronk.runs.directory import RunDirectory
from tests.support.pipeline import make_config
from tests.support.processes import read_lines, wait_for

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
    assert 1 <= max(line.get("policy_lag_max", 0) for line in lines) <= 4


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
