"""The other algorithms, through the real services."""

import signal

import pytest

import pronk
from pronk.runs.directory import RunDirectory
from tests.support.pipeline import make_config
from tests.support.processes import wait_for


@pytest.mark.parametrize("name", ["appo", "ppo", "a3c", "dqn"])
def test_it_learns_cartpole(tmp_path, name):
    stop = {"return_mean": 120, "steps": 400_000}
    result = pronk.train("cartpole", {"algo.name": name, "stop": stop}, tmp_path, quiet=True)
    assert result["stopped_by"] == "return_mean"
    assert RunDirectory(tmp_path).checkpoints.load().config.algo.name == name


@pytest.mark.long
def test_a_ppo_round_outlasts_actors_that_freeze_die_and_join_and_is_all_on_policy(processes):
    algo = {"name": "ppo", "batch_steps": 128, "minibatch_steps": 64, "epochs": 1}
    processes.weights()
    processes.learner(make_config(algo=algo, metrics={"every_seconds": 0.1}))
    frozen, killed = processes.actor(), processes.actor()
    wait_for(lambda: processes.status().actors == 2)
    frozen.send_signal(signal.SIGSTOP)
    processes.wait_for_batches()
    killed.kill()
    processes.actor()
    processes.wait_for_batches()
    frozen.send_signal(signal.SIGCONT)
    processes.wait_for_batches()
    lines = RunDirectory(processes.run_dir).read_lines("metrics")
    assert {line["policy_lag_max"] for line in lines if line["batches"]} == {0}
