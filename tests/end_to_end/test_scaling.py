"""The lag and the working actors follow the actors that are there, with no setting."""

import asyncio
import re
import threading
from contextlib import contextmanager

import pytest

from benchmarks.network.link import Link
from pronk.config.loading import load_config
from pronk.runs.directory import RunDirectory
from tests.support.pipeline import make_config, toy
from tests.support.processes import pronk, read_lines, wait_for

OFTEN = {"every_seconds": 0.1}


def working(processes):
    return processes.status().metrics.get("working_actors")


def test_every_actor_of_a_waiting_simulator_works_as_they_come_and_go(processes):
    env = {"env.id": toy("Slow"), "env.kwargs.seconds": 0.03, "actors.envs_per_actor": 1}
    sizes = {"algo.unroll_steps": 8, "algo.batch_steps": 16, "algo.minibatch_steps": 16}
    config = load_config("general-ppo", {**env, **sizes, "algo.epochs": 1, "metrics": OFTEN})
    processes.learner(config), processes.weights()
    actors = [processes.actor() for _ in range(2)]
    wait_for(lambda: working(processes) == 2)
    actors += [processes.actor() for _ in range(6)]
    wait_for(lambda: working(processes) == 8)
    wait_for(lambda: processes.status().metrics["policy_lag_max"] >= 3)
    wait_for(lambda: processes.status().advice.wanted_actors > 8)
    for actor in actors[1:]:
        actor.terminate()
    wait_for(lambda: working(processes) == 1)
    wait_for(lambda: processes.status().metrics["policy_lag_max"] <= 1)
    assert processes.status().metrics["dropped_steps"] == 0


@pytest.mark.slow
def test_actors_whose_simulator_waits_only_in_resets_are_not_limited_by_the_cpus(processes):
    env = {"env.id": "tests.support.glitches:WaitsInResets", "actors.envs_per_actor": 4}
    processes.learner(load_config("general-ppo", {**env, "metrics": OFTEN})), processes.weights()
    for _ in range(6):
        processes.actor()
    wait_for(lambda: processes.status().metrics.get("updates", 0) > 30 and working(processes) == 6)


@pytest.mark.slow
def test_actors_that_the_learner_cannot_use_rest_and_the_run_says_why(tmp_path):
    settings = "actors.count=8", "stop.steps=300000"
    settings += "stop.return_mean=off", "metrics.every_seconds=0.3", "evaluation.every_steps=50000"
    ended = pronk("train", "CartPole-v1", *settings, "--run-dir", tmp_path)
    assert re.search(r"only [123] of the 8 actors work at a time, because", ended.stderr)
    lines = read_lines(tmp_path / "metrics.jsonl")
    assert max(line.get("eval_return_mean", 0) for line in lines) > 400
    assert RunDirectory(tmp_path).config().algo.name == "ppo"


@contextmanager
def delayed(processes, seconds):
    """Yields an address of the learner that is this far away in each direction."""
    address, is_over = processes.ports.take(), threading.Event()

    async def serve():
        link = Link()
        link.delay_seconds, link.affects_new_connections = seconds, True
        server = await link.serve(address, processes.learner_address)
        await asyncio.to_thread(is_over.wait)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        yield address
    finally:
        is_over.set()
        thread.join()


@pytest.mark.slow
def test_a_far_actor_has_several_chunks_under_way_and_each_arrives_once_across_checks(processes):
    """Each check of the goal fails, and refuses the chunks that are under way."""
    stop = {"return_mean": 0.5, "check_episodes": 4}
    metrics = {**OFTEN, "return_window": 4}
    config = make_config("tests.support.glitches:PaysLate", stop=stop, metrics=metrics)
    learner = processes.learner(config, "--log-level=debug")
    processes.weights()
    with delayed(processes, 0.03) as address:
        actor = processes.service("actor", "--learner", address, "--threads=1")
        wait_for(lambda: learner.output().count("the policy scores") >= 4)
        wait_for(lambda: "chunk 200 of actor 1 " in learner.output())
        wait_for(lambda: processes.status().metrics["policy_lag_max"] >= 3)
    assert learner.scrape()["pronk_learner_duplicate_chunks_total"] == 0
    assert actor.scrape()["pronk_actor_resent_chunks_total"] >= 4
    sequences = [int(x) for x in re.findall(r"chunk (\d+) of actor 1 ", learner.output())]
    assert sequences == list(range(1, len(sequences) + 1))
