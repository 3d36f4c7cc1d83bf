"""Several agents, through the three services."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import pronk
from pronk.errors import InputError
from pronk.runs.directory import RunDirectory
from tests.support.games import Signal, perfect_nim
from tests.support.pipeline import make_config
from tests.support.processes import pronk as command
from tests.support.processes import read_lines, wait_for

DASHBOARD = Path("deploy/helm/pronk/files/dashboard.json")
NIM, TAKES_ONE = "tests.support.games:Nim", "tests.support.games:takes_one"


def output_of(*arguments):
    ended = command(*arguments)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout + ended.stderr


@pytest.mark.slow
def test_two_policies_agree_on_words(tmp_path):
    overrides = {"stop.return_mean": 0.6, "stop.steps": 400_000}  # Without words it is 1/3.
    result = pronk.train(Signal, overrides=overrides, run_dir=tmp_path)
    assert result.stopped_by == "return_mean"
    assert result["policy_return_mean/speaker"] == result["agent_return_mean/listener_0"] >= 0.6

    policy, right = pronk.load_policy(tmp_path), 0
    for goal in range(3):
        word, _ = policy.predict(goal + 1, deterministic=True, agent="speaker_0")
        right += policy.predict(np.eye(4)[word], deterministic=True, agent="listener_0")[0] == goal
    assert right >= 2
    with pytest.raises(InputError, match="give `agent=`"):
        policy.predict(1)
    report = pronk.evaluate(tmp_path, episodes=200)
    assert report["agent_return_mean/speaker_0"] == report.return_mean > 0.45


@pytest.mark.slow
def test_self_play_is_chosen_for_a_zero_sum_game_and_judged_by_wins(tmp_path):
    run, settings = tmp_path / "a", ["self_play.every_steps=5000", "stop.steps=500_000"]
    assert "name: ppo" in (printed := output_of("config", NIM))
    assert "enabled: true" in printed
    said = output_of("train", NIM, *settings, "stop.win_rate=0.9", "--run-dir", run)
    assert "The saved policy confirms it, with a win rate of" in said
    result = RunDirectory(run).result()
    assert (result["return_mean"], result["stopped_by"]) == (0, "win_rate")
    assert min(result["win_rate/random"], result["checked_win_rate"]) >= 0.9
    assert result["rating"] > 100
    assert json.loads(output_of("eval", run, "--episodes=300", "--json"))["win_rate"] > 0.75
    # The perfect player wins whenever it starts, which is in every other game.
    assert pronk.evaluate(run, episodes=40, opponent=perfect_nim).loss_rate >= 0.5

    # A new run plays against that one, and loses to it.
    opponents = {"self_play.opponents": [str(run), TAKES_ONE], "stop.steps": 4000}
    weak = pronk.train(NIM, overrides=opponents, run_dir=tmp_path / "b")
    assert weak[f"rating/{run}"] == 0
    assert pronk.evaluate(run, episodes=200, opponent=tmp_path / "b").win_rate > 0.65
    assert json.loads(output_of("compare", run, "--json"))[0]["iqm"] == result["win_rate"]
    run.rename(tmp_path / "moved")  # The checkpoint holds its opponents.
    assert f"win_rate/{run}" in pronk.evaluate(tmp_path / "b")


@pytest.mark.slow
def test_the_pool_survives_a_lost_store_and_a_resume(processes):
    sections = {
        "self_play": {"every_steps": 500, "pool_size": 3},
        "evaluation": {"every_seconds": 0.5, "episodes": 8},
        "checkpoint": {"every_seconds": 0.2},
        "metrics": {"every_seconds": 0.1},
    }
    directory = RunDirectory(processes.run_dir)
    store, _ = processes.weights(), processes.actor()
    learner = processes.learner(make_config(NIM, **sections))
    wait_for(lambda: {"eval_return_mean", "rating"} <= {*processes.status().metrics})
    wait_for(lambda: processes.status().metrics["env_steps"] > 3000)
    store.kill(), store.wait(), processes.weights()
    processes.wait_for_batches(20)
    served = learner.scrape()
    assert served["pronk_learner_opponent_win_rate:random"] > 0
    shown = re.findall(r"pronk_\w+", DASHBOARD.read_text().partition("How do the agents do?")[2])
    assert len(shown) == 5
    assert {*shown} <= {name.partition(":")[0] for name in served}
    learner.terminate(), learner.wait()
    before = directory.checkpoints.load()
    assert len(before.opponents) == 3

    sections["self_play"]["every_steps"] = 10**9
    stop = {"steps": before.progress.env_steps + 5000}
    assert processes.learner(make_config(NIM, stop=stop, **sections)).wait() == 0
    after = directory.checkpoints.load()
    assert after.opponents == before.opponents
    assert all(after.progress.ratings[x] != before.progress.ratings[x] for x in after.opponents)


@pytest.mark.long
def test_particles_with_two_policies_train_on_two_ranks_and_are_filmed_and_exported(tmp_path):
    run, env = tmp_path / "run", "mpe2.simple_speaker_listener_v4:env"
    settings = "stop.steps=3000", "actors.envs_per_actor=5", "learner.ranks=2", "model.core=gru"
    assert "x 6 environments" in output_of("train", env, *settings, "--run-dir", run)
    line = read_lines(run / "metrics.jsonl")[-1]
    assert line["episode_length_mean"] == 25
    assert line["return_mean"] == pytest.approx(line["agent_return_mean/speaker_0"])
    assert "listener_0: -" in output_of("eval", run, "--video", tmp_path / "game.gif")
    output_of("export", run, "--output", tmp_path / "policy.onnx")
    written = {x.name for x in tmp_path.iterdir()}
    assert written == {"run", "game.gif", "policy-speaker.onnx", "policy-listener.onnx"}
