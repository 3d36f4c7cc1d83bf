"""Real actors, in a Python that has torch and in one that lacks it."""

import os

import psutil

from tests.support.pipeline import make_config
from tests.support.processes import read_lines, wait_for

OWN_ENCODER = {"model.encoder": "tests.compatibility.code.networks:ResidualEncoder"}


def has_loaded_torch(process):
    return any("libtorch" in mapping.path for mapping in psutil.Process(process.pid).memory_maps())


def actor_that_lacks_torch(processes):
    (processes.folder / "sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None\n")
    path = os.pathsep.join([str(processes.folder), os.environ.get("PYTHONPATH", "")])
    address = processes.learner_address
    return processes.service("actor", "--learner", address, env={**os.environ, "PYTHONPATH": path})


def test_a_built_in_policy_trains_and_is_evaluated_without_torch(processes):
    sections = {"model.core": "lstm", "connectors.observations": ["previous_action"]}
    sections |= {"evaluation.every_seconds": 0.1, "metrics.every_seconds": 0.05}
    processes.weights(), processes.learner(make_config(**sections))
    actor = processes.actor()
    metrics = processes.run_dir / "metrics.jsonl"
    wait_for(lambda: any("eval_return_mean" in line for line in read_lines(metrics)))
    assert not has_loaded_torch(actor)


def test_a_traceable_network_runs_as_a_graph_that_plays_the_learners_policy(processes):
    config = make_config(**{"model.encoder": "tests.support.traceable:Gated", "stop.steps": 1024})
    processes.weights()
    learner = processes.learner(config)
    actor = processes.actor()
    assert (learner.wait(), actor.wait()) == (0, 0)
    assert "registered as actor" in actor.output()
    assert "using torch" not in actor.output()
    assert "now act in float32" not in learner.output()


def test_a_users_network_runs_in_torch_and_an_actor_that_lacks_it_says_so(processes):
    processes.weights(), processes.learner(make_config(**OWN_ENCODER))
    actor, slim = processes.actor(), actor_that_lacks_torch(processes)
    processes.wait_for_batches()
    assert has_loaded_torch(actor)
    assert slim.wait() == 2
    assert "needs torch for tests.compatibility.code.networks:ResidualEncoder" in slim.output()
    assert "pronk-actor image" in slim.output()
