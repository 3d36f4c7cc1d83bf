"""What an environment may do to the programs that run it."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.pipeline import Pipeline, make_config, toy
from tests.support.processes import pronk, read_lines, wait_for

ROOT = Path(__file__).parents[2]


def awkward(name):
    return f"tests.support.awkward:{name}"


def save_run(folder, name, **env):
    """A run of an environment with `Counter`'s spaces, which is not made in this process."""
    pipeline = Pipeline(make_config(toy("Counter")))
    pipeline.config = make_config(awkward(name), env=env)
    pipeline.saved_policy(folder / "run")
    return folder / "run"


@pytest.fixture
def assets(tmp_path, monkeypatch):
    """The folder of `Messy`, under the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    (tmp_path / "assets").mkdir()
    return tmp_path / "assets"


def survivors(assets):
    alive = []
    for pid in (assets / "pids").read_text().split():
        with suppress(psutil.NoSuchProcess):
            alive += [pid] * (psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE)
    return alive


@pytest.mark.slow
def test_eval_reports_and_leaves_nothing_behind_a_messy_environment(assets):
    save_run(assets.parent, "Messy")
    played = pronk("eval", "run", "--json", "--episodes=3", "--max-episode-steps=4")
    assert played.returncode == 0, played.stderr
    report = json.loads(played.stdout)
    assert (report["returns"], report["cut_episodes"]) == ([4, 4, 4], 3)
    assert "cut off at the limit of 4 steps" in played.stderr
    assert played.stderr.count("close took over 5 s") == 1
    wait_for(lambda: not survivors(assets))


@pytest.mark.long
def test_an_actor_leaves_nothing_behind_a_messy_environment(assets, processes):
    processes.learner(make_config(awkward("Messy"), stop={"steps": 200})), processes.weights()
    actor = processes.actor()
    assert actor.wait(120) == 0
    assert (assets / "closed").exists()
    wait_for(lambda: not survivors(assets))


@pytest.mark.long
def test_a_video_lands_where_it_was_asked_for(assets):
    save_run(assets.parent, "Messy")
    assert pronk("eval", "run", "--episodes=1", "--video=film.gif").returncode == 0
    assert (assets.parent / "film.gif").exists()


def test_an_error_in_a_step_gives_one_short_traceback_and_the_cause_last(tmp_path):
    failed = pronk("eval", save_run(tmp_path, "Fails", kwargs={"when": "step", "how": "raise"}))
    lines = failed.stderr.splitlines()
    assert (failed.returncode, failed.stderr.count("Traceback")) == (1, 1)
    assert ["awkward.py" in line for line in lines if line.startswith("  File")] == [True, True]
    assert lines[-1] == "pronk: error: EOFError: the simulator has gone"


@pytest.mark.slow
def test_an_exit_fails_an_actor_whose_logs_stay_json(processes):
    processes.learner(make_config(awkward("Fails"), env={"kwargs": {"when": "step"}}))
    processes.weights()
    actor = processes.actor("--log-format=json")
    assert actor.wait(90) == 1
    *_, last = map(json.loads, actor.output().splitlines())
    assert "sys.exit(0)" in last["message"]
    assert "awkward.py" in last["traceback"]


@pytest.mark.parametrize(
    ("command", "simulator", "status", "message"),
    [
        ("eval", "wider", 2, "lower bound -1.0 instead of 0.0"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("eval", "hung", 1, "step took over env.step_timeout_seconds (1)"),
                ("export", "wider", 2, "lower bound -1.0 instead of 0.0"),
                ("export", "missing", 0, "spaces were not compared"),
            ]
        ),
    ],
)
def test_an_environment_that_has_changed(tmp_path, command, simulator, status, message):
    run, output = save_run(tmp_path, "Edited", step_timeout_seconds=1), tmp_path / "policy.onnx"
    flags = ["--output", output] * (command == "export")
    done = pronk(command, run, *flags, env=os.environ | {"SIMULATOR": simulator})
    assert (done.returncode, output.exists()) == (status, status == 0)
    assert message in done.stderr.splitlines()[-1]


@pytest.mark.long
def test_actors_draw_apart_say_what_they_cut_off_and_outlive_a_pause(processes):
    (folder := processes.folder / "draws").mkdir()
    env = {"kwargs": {"folder": str(folder), "length": -1}}
    env |= {"step_timeout_seconds": 1, "reset_timeout_seconds": 10}
    evaluation = {"every_seconds": 0.1, "episodes": 2, "max_episode_steps": 30}
    sections = {"env": env, "evaluation": evaluation, "metrics": {"every_seconds": 0.1}}
    processes.learner(make_config(awkward("Gambler"), envs=1, **sections)), processes.weights()
    actors = processes.actor(), processes.actor()
    wait_for(lambda: processes.status().actors == 2)
    log = processes.run_dir / "metrics.jsonl"
    wait_for(lambda: any("eval_return_mean" in line for line in read_lines(log)))
    assert any("cut off at the limit of 30 steps" in actor.output() for actor in actors)
    draws = [draw for path in folder.iterdir() for draw in path.read_text().split()]
    assert len(set(draws)) == len(draws) == 9

    actors[1].terminate()
    actors[0].send_signal(signal.SIGSTOP)
    time.sleep(18)  # Longer than the limit for native code, which is 15 s here.
    actors[0].send_signal(signal.SIGCONT)
    processes.wait_for_batches(20)
    assert actors[0].poll() is None
