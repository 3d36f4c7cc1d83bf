"""Callbacks, and logging by steps, through the real services."""

import threading

import psutil
import pytest

import pronk
from pronk.runs.directory import RunDirectory
from tests.support.processes import read_lines, wait_for
from tests.support.steered import name_of

LEVELS = name_of("Levels")
SMALL = {"algo.name": "impala", "actors.count": 2, "actors.envs_per_actor": 4, "algo.lr": 1e-3}
SMALL |= {"algo.unroll_steps": 16}
SMALL |= {"algo.batch_steps": 64, "metrics.every_steps": 500, "metrics.return_window": 20}


class Recorder(pronk.Callback):
    def __init__(self, on_line=lambda run, line: None):
        self.lines, self.evaluations, self.checkpoints, self.results = [], [], [], []
        self.on_line = on_line

    def on_metrics(self, run, line):
        assert threading.current_thread() is threading.main_thread()
        self.lines.append(line)
        self.on_line(run, line)

    def on_evaluation(self, run, evaluation):
        self.evaluations.append(evaluation)

    def on_checkpoint(self, run, checkpoint):
        self.checkpoints.append(checkpoint)

    def on_end(self, run, result):
        self.results.append(result)


def train(folder, callback, **settings):
    return pronk.train(LEVELS, SMALL | settings, folder, callbacks=[callback], quiet=True)


def services(kind):
    found = psutil.Process().children(recursive=True)
    return [
        x for x in found if x.status() != psutil.STATUS_ZOMBIE and f"pronk_{kind}" in x.cmdline()
    ]


def test_training_ends_without_a_slow_callback_which_still_gets_every_event(tmp_path):
    callback = Recorder(lambda run, line: wait_for((tmp_path / "result.json").exists))
    periods = {"evaluation": {"every_steps": 1000}, "checkpoint": {"every_steps": 2000, "keep": 99}}
    env = {"kwargs": {"step_seconds": 2e-4}, "concurrent": False}
    settings = {"stop.steps": 8000, "metrics.every_seconds": 1000, "env": env, **periods}
    result = train(tmp_path, callback, **settings)
    assert callback.lines == read_lines(tmp_path / "metrics.jsonl")
    assert [line["env_steps"] // 64 for line in callback.lines] == [
        -(-steps // 64) for steps in range(500, 8001, 500)
    ]
    assert callback.checkpoints == RunDirectory(tmp_path).checkpoints.names()
    assert {x.return_mean for x in callback.evaluations} == {10}
    assert callback.evaluations[0].env_steps >= 1000
    assert callback.results == [result]


@pytest.mark.slow
def test_changes_reach_new_actors_and_outlast_an_error_and_a_resume(tmp_path):
    killed = []

    def steer(run, line):
        with pytest.raises(pronk.InputError, match="did you mean 'level'"):
            run.set_env(levle=2)
        run.set_env(level=3)
        run.set({"algo": {"lr": 1e-5}})
        if line["return_min"] == 30 and not killed:
            for actor in services("actor"):
                actor.kill()
            killed.append(read_lines(tmp_path / "metrics.jsonl")[-1]["env_steps"])
        elif killed and line["env_steps"] > killed[0] + 5000:
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        train(tmp_path, Recorder(steer), **{"learner.ranks": 2})
    assert not services("learner")
    episodes = read_lines(tmp_path / "episodes.jsonl")
    assert {x["return"] for x in episodes} == {10, 30}
    assert {x["return"] for x in episodes if x["step"] > killed[0]} == {30}
    changes = [x["settings"] for x in read_lines(tmp_path / "changes.jsonl")]
    assert changes == [{"env.attributes.level": 3}, {"algo.lr": 1e-5}]
    saved = RunDirectory(tmp_path).checkpoints.load().progress.env_steps
    assert saved == read_lines(tmp_path / "metrics.jsonl")[-1]["env_steps"]

    stopper = Recorder(lambda run, line: line["env_steps"] > saved + 2000 and run.stop())
    result = train(tmp_path, stopper)
    assert (result.stopped_by, result.return_min, result.lr) == (
        "callback",
        30,
        pytest.approx(1e-5),
    )
    assert pronk.evaluate(tmp_path, episodes=1).return_mean == 30


@pytest.mark.slow
def test_a_resumed_curriculum_and_its_callbacks_go_on_after_the_learner_is_killed(tmp_path):
    def steer(run, line):
        saved = RunDirectory(tmp_path).checkpoints.load().config.env.attributes
        if line["incarnation"] == 2 and saved == {"level": 3}:
            for learner in services("learner"):
                learner.kill()
        elif line["incarnation"] == 3 and line["return_mean"]:
            run.stop()

    stages = [{"steps": 2000 * level, "attributes": {"level": level}} for level in (2, 3)]
    settings = {"env.curriculum": stages, "checkpoint.keep": 99}
    train(tmp_path, Recorder(), **settings, **{"stop.steps": 5000})
    result = train(tmp_path, Recorder(steer), **settings)
    assert (result.stopped_by, result.incarnation, result.return_mean) == ("callback", 3, 30)
    assert RunDirectory(tmp_path).config().env.attributes == {}


def test_a_class_is_not_taken_for_a_callback(tmp_path):
    with pytest.raises(pronk.InputError, match="an instance of a subclass"):
        train(tmp_path, Recorder)
