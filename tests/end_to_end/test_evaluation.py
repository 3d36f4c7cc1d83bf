"""Evaluation during training."""

import json
import signal

import pytest

import pronk
from pronk.acting.evaluation import Evaluation, Rules
from pronk.acting.team import Team
from pronk.data.seeds import Purpose
from pronk.envs.making import make_envs
from pronk.runs.directory import RunDirectory
from tests.support.pipeline import evaluate, graph_player, make_config, toy
from tests.support.processes import read_lines, wait_for

OFTEN = {"metrics": {"every_seconds": 0.05}, "checkpoint": {"keep": 1, "keep_every_seconds": None}}


def start(processes, config):
    processes.weights(), processes.actor()
    return processes.learner(config)


def lines_of(processes):
    return read_lines(processes.run_dir / "metrics.jsonl")


def test_it_decides_the_best_on_other_episodes_than_pronk_eval_plays(processes):
    evaluation = {"every_seconds": 0.1, "episodes": 6}
    # So high a rate makes the scores jump about, and the best is seldom the newest.
    # Pendulum's returns always differ by seed, whereas a solved CartPole's are all 500.
    config = make_config("Pendulum-v1", evaluation=evaluation, algo={"lr": 0.05}, **OFTEN)
    learner = start(processes, config)
    wait_for(lambda: len({x.get("eval_env_steps") for x in lines_of(processes)}) > 8)
    learner.terminate()
    learner.wait()

    best = pronk.load_policy(processes.run_dir, "best")
    saved = processes.run_dir / "checkpoints" / best.checkpoint / "evaluation.json"
    saved = json.loads(saved.read_text())
    assert saved["returns"] != evaluate(best, 6, seed=0, deterministic=False)["returns"]
    count = best.config.evaluation_envs(6)
    envs = make_envs(best.config.env, count)
    player = graph_player(best.config, envs.spaces, best.step.network, count, steps=1)
    team, rules = Team([player], envs.spaces, count), Rules(6, 0, purpose=Purpose.VALIDATION)
    episodes = Evaluation(best.config, team, envs, rules).finish()
    assert saved["returns"] == [episode.own_return for episode in episodes]
    assert all(
        saved["return_mean"] >= x["eval_return_mean"]
        for x in lines_of(processes)[:-1]
        if "eval_return_mean" in x
    )
    assert len(RunDirectory(processes.run_dir).checkpoints.names()) <= 3


@pytest.mark.slow
def test_a_lone_actor_keeps_the_learner_fed_and_lends_no_index_twice(processes, tmp_path):
    (licences := tmp_path / "licences").mkdir()
    env = {"kwargs": {"folder": str(licences)}}
    evaluation = {"every_seconds": 0.01, "episodes": 2000}
    start(processes, make_config(toy("Licensed"), env=env, evaluation=evaluation, **OFTEN))
    line = wait_for(lambda: next((x for x in lines_of(processes) if "eval_env_steps" in x), None))
    assert line["eval_return_mean"] == 5
    # Each environment played 500 episodes of 6 steps, 8 steps after each chunk of some 27.
    assert line["trained_steps"] - line["eval_env_steps"] > 8000
    wait_for(lambda: {path.name for path in licences.iterdir()} == set("01234567"))


@pytest.mark.slow
def test_an_actor_that_outlives_its_learner_keeps_its_indexes_to_itself(processes, tmp_path):
    (licences := tmp_path / "licences").mkdir()
    config = make_config(toy("Licensed"), env={"kwargs": {"folder": str(licences)}}, **OFTEN)
    processes.weights()
    frozen, learner = processes.actor(), processes.learner(config)
    wait_for(lambda: any(x["env_steps"] for x in lines_of(processes)))
    frozen.send_signal(signal.SIGSTOP)
    learner.terminate()
    learner.wait()
    processes.learner(config)
    processes.actor()
    wait_for(lambda: {path.name for path in licences.iterdir()} == set("01234567"))
    frozen.kill()


def test_the_last_checkpoint_is_evaluated_with_each_tasks_mean_and_the_cut_episodes(tmp_path):
    settings = {
        "env": {"id": "Pendulum-v1", "tasks": {"a": {}, "b": {"kwargs": {"g": 1}}}},
        "evaluation": {"every_steps": 10**6, "episodes": 4, "max_episode_steps": 10},
        "stop": {"steps": 1000, "return_mean": None},
    }
    result = pronk.train("cartpole", settings, tmp_path, quiet=True)
    assert (result.eval_env_steps, result.eval_cut_episodes) == (result.env_steps, 4)
    last = RunDirectory(tmp_path).checkpoints.names()[-1]
    saved = json.loads((tmp_path / "checkpoints" / last / "evaluation.json").read_text())
    assert saved["task_return_means"]["b"] == pytest.approx(sum(saved["returns"][2:]) / 2)
