"""What real simulators need: their own metrics, indexes, closing, and time limits."""

import json

import numpy as np
import pytest

import pronk
from tests.support import processes as commands
from tests.support.pipeline import Pipeline, make_config, toy
from tests.support.processes import read_lines, wait_for

METRICS = {"t": "last", "down": "max", "sum": "sum", "mean": "mean", "won [%]": "last"}


@pytest.mark.parametrize("env_id", [toy("Reports"), toy("Reports-v0")])
@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_each_key_is_reduced_over_its_own_episode(env_id, ending, caplog):
    env = {"kwargs": {"ending": ending}, "metrics": {**METRICS, "dowm": "last"}}
    pipeline = Pipeline(make_config(env_id, 7, 1, env=env)).train(90)
    won, lost = [5, -1, 15, 3, 1, np.nan], [5, -1, 15, 3, np.nan, np.nan]
    np.testing.assert_equal(pipeline.info[:24], won + lost + won + lost)
    assert caplog.messages == ["env.metrics: no `info` has had 'dowm' yet; did you mean 'down'?"]


def test_they_reach_every_log_and_eval(processes):
    config = make_config(toy("Reports"), env={"metrics": METRICS}, metrics={"every_seconds": 0.1})
    learner, _, _ = processes.learner(config), processes.weights(), processes.actor()
    wait_for(lambda: "won [%] 1" in learner.output())
    assert learner.scrape()["pronk_learner_episode_info_mean:sum"] == 15
    assert processes.status().metrics["info_down"] == -1
    learner.terminate()
    learner.wait(60)
    assert read_lines(processes.run_dir / "metrics.jsonl")[-1]["info_mean"] == 3
    episodes = read_lines(processes.run_dir / "episodes.jsonl")
    assert {(line["info_t"], line["info_won [%]"]) for line in episodes} == {(5, 1), (5, None)}
    report = json.loads(commands.pronk("eval", processes.run_dir, "--json").stdout)
    assert (report["info_sum"], report["info_won [%]"]) == (15, 1)


def test_a_stopped_actor_closes_its_environments_although_a_channel_hangs(processes):
    (folder := processes.folder / "licences").mkdir()
    env = {"kwargs": {"folder": str(folder), "hangs_in": "a channel's close"}}
    processes.learner(make_config(toy("Licensed"), envs=2, env=env))
    processes.weights()
    actor = processes.actor()
    processes.wait_for_batches()
    actor.terminate()
    wait_for(lambda: not any(folder.iterdir()))
    actor.kill()


@pytest.mark.slow
def test_indexes_are_unique_and_reused_and_environments_are_closed(processes):
    (folder := processes.folder / "licences").mkdir()

    def held():
        return sorted(int(path.name) for path in folder.iterdir())

    env = {"kwargs": {"folder": str(folder)}}
    learner = processes.learner(make_config(toy("Licensed"), envs=2, env=env))
    processes.weights()
    first = processes.actor()
    wait_for(lambda: held() == [0, 1])
    second = processes.actor()
    wait_for(lambda: processes.status().actors == 2)
    first.terminate()
    first.wait(60)
    assert held() == [2, 3]

    # After the learner's restart, the one that is left keeps its indexes.
    learner.terminate()
    learner.wait(60)
    processes.learner(make_config(toy("Licensed"), envs=2, env=env))
    wait_for(lambda: processes.status().actors == 1)
    assert held() == [2, 3]
    third = processes.actor()
    wait_for(lambda: processes.status().actors == 2)
    assert held() == [0, 1, 2, 3]
    assert (second.poll(), third.poll()) == (None, None)


@pytest.mark.slow
def test_a_local_run_closes_all_that_it_opened(tmp_path):
    (folder := tmp_path / "licences").mkdir()
    overrides = {"env.kwargs.folder": str(folder), "stop.steps": 2000, "actors.count": 2}
    pronk.train(toy("Licensed"), overrides, tmp_path / "run", quiet=True)
    assert not list(folder.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hangs_in", "shown"),
    [
        ("step", "step took over env.step_timeout_seconds (1)"),
        ("reset", "reset took over env.reset_timeout_seconds (2)"),
        ("native code", "Timeout"),
    ],
)
def test_a_hung_environment_ends_its_actor_and_shows_where(processes, hangs_in, shown):
    (folder := processes.folder / "licences").mkdir()
    env = {"kwargs": {"folder": str(folder), "hangs_in": hangs_in}}
    env |= {"step_timeout_seconds": 1, "reset_timeout_seconds": 2}
    processes.learner(make_config(toy("Licensed"), env=env))
    processes.weights()
    actor = processes.actor()
    assert actor.wait(90) != 0
    assert shown in actor.output()
    assert "tests/support/envs.py" in actor.output()
    assert bool(list(folder.iterdir())) == (hangs_in == "native code")
