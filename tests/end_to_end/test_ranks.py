"""A learner of several ranks, through the real services."""

import signal

import psutil
import pytest

import pronk
from pronk.config.loading import load_config
from pronk.runs.directory import RunDirectory
from tests.support.certificates import Authority
from tests.support.pipeline import make_config, toy
from tests.support.processes import pronk as command
from tests.support.processes import wait_for

QUICK = {"metrics": {"every_seconds": 0.1}, "checkpoint": {"every_seconds": 0.3}}
TWO = {"learner": {"ranks": 2}, **QUICK}


def by_rank(learner, name):
    samples = learner.scrape()
    return [samples[f"pronk_learner_rank_{name}:{rank}"] for rank in (0, 1)]


def local_rank(launcher, number):
    children = psutil.Process(launcher.pid).children()
    return next(child for child in children if f"--local-rank={number}" in child.cmdline())


def joining(processes):
    flags = "--join", processes.learner_address, "--listen=0", "--threads=1"
    return processes.start("pronk-learner", *flags)


def trains_in_life(processes, number):
    wait_for(lambda: processes.live_status().version.incarnation == number)
    processes.wait_for_batches()


@pytest.mark.slow
def test_one_actor_on_two_ranks_learns_and_one_rank_resumes_that(tmp_path):
    overrides = {"learner.ranks": 2, "stop": {"return_mean": 150, "steps": 500_000}}
    shared = pronk.train("cartpole", overrides, tmp_path, quiet=True)
    assert (shared["stopped_by"], shared["actors"]) == ("return_mean", 1)
    stop = {"return_mean": None, "steps": shared["env_steps"] + 3000}
    alone = pronk.train(tmp_path, {"learner.ranks": 1, "stop": stop}, quiet=True)
    assert alone["batches"] > shared["batches"]
    assert alone["return_mean"] > 120


@pytest.mark.slow
def test_actors_are_spread_and_moved_and_a_killed_rank_restarts_all(processes):
    processes.weights()
    config = make_config(toy("Counter"), algo={"batch_steps": 64}, **TWO)
    learner = processes.learner(config)
    wait_for(lambda: processes.status().ranks == 2)
    actors = []
    for count in (1, 2, 3):
        actors.append(processes.actor())
        wait_for(lambda count=count: processes.status().actors == count)
    assert by_rank(learner, "actors") == [2, 1]
    wait_for(lambda: min(by_rank(learner, "steps_total")) > 1000)
    actors[1].kill()
    wait_for(lambda: by_rank(learner, "actors") == [1, 1] and processes.status().actors == 2)

    wait_for(RunDirectory(processes.run_dir).checkpoints.names)
    local_rank(learner, 1).kill()
    trains_in_life(processes, 2)
    assert "the local rank 1 was killed by signal 9" in learner.output()
    wait_for(lambda: by_rank(learner, "actors") == [1, 1])

    family = psutil.Process(learner.pid).children(recursive=True)
    learner.terminate()
    assert learner.wait(60) == 128 + signal.SIGTERM
    assert psutil.wait_procs(family, timeout=60)[1] == []
    directory = RunDirectory(processes.run_dir)
    last = directory.read_lines("metrics")[-1]
    assert directory.checkpoints.load().progress.updates == last["updates"]
    assert last["env_steps"] == sum(last[f"{x}_steps"] for x in ("trained", "queued", "dropped"))
    assert last["return_min"] == last["return_max"] == 5


@pytest.mark.long
def test_another_machines_rank_can_be_stopped_frozen_or_left_without_its_leader(processes):
    processes.weights()
    processes.actor(), processes.actor()
    config = make_config(algo={"name": "dqn", "replay_start_steps": 64}, **TWO)
    leader = processes.learner(config, "--local-ranks=1")
    assert (
        "1 of its 2 ranks"
        in command("status", processes.learner_address, "--wait-seconds=60").stdout
    )
    follower = joining(processes)
    trains_in_life(processes, 1)

    follower.terminate()
    assert follower.wait(60) == 128 + signal.SIGTERM
    follower = joining(processes)
    trains_in_life(processes, 2)
    assert not any("abandoned" in x for x in RunDirectory(processes.run_dir).read_lines("metrics"))

    (frozen := local_rank(follower, 0)).suspend()
    wait_for(lambda: processes.live_status().version.incarnation == 3)
    frozen.resume()
    trains_in_life(processes, 3)

    leader.terminate()
    leader.wait(60)
    goal = RunDirectory(processes.run_dir).checkpoints.load().progress.env_steps + 2000
    leader = processes.learner(config, "--local-ranks=1", f"--set=stop.steps={goal}")
    assert [process.wait(90) for process in (leader, follower)] == [0, 0]


@pytest.mark.slow
def test_a_rank_that_fails_ends_the_run_with_its_cause(processes):
    config = make_config(
        connectors={"batch": ["tests.support.connectors:only_on_the_leader"]}, **TWO
    )
    processes.weights(), processes.actor()
    leader = processes.learner(config, "--local-ranks=1")
    follower = joining(processes)
    assert [process.wait(90) for process in (leader, follower)] == [1, 1]
    assert "rank 1, at 127.0.0.1" in (last := leader.output().splitlines()[-1])
    assert "failed: MemoryError: out of room" in last


@pytest.mark.long
def test_ranks_that_can_never_meet_end_the_run(processes, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "absent0")
    processes.weights(), processes.actor()
    learner = processes.learner(make_config(**TWO))
    assert learner.wait(200) == 1
    assert "5 times with no checkpoint" in learner.output().splitlines()[-1]
    assert "absent0" in learner.output()


@pytest.mark.slow
def test_two_ranks_learn_from_an_actor_each_over_mutual_tls(processes):
    flags = Authority(processes.folder / "tls", "localhost").flags
    stop = {"return_mean": None, "steps": None}
    config = load_config("cartpole", {"actors.envs_per_actor": 16, "stop": stop, **TWO})
    processes.weights(*flags, "--tls-mutual")
    store = f"--weights=localhost:{processes.weights_address.port}"
    learner = processes.learner(
        config, *flags, "--tls-mutual", "--tls-server-name=localhost", store
    )
    for _ in range(2):
        processes.actor(*flags, f"--learner=localhost:{processes.learner_address.port}")
    wait_for(lambda: "steps/s" in learner.output())
    wait_for(lambda: min(by_rank(learner, "steps_total")) > 10_000)
    directory = RunDirectory(processes.run_dir)
    wait_for(lambda: (directory.read_lines("metrics")[-1]["return_mean"] or 0) > 200, seconds=200)
