"""The launcher, with unruly environments, names that have two meanings, pauses and limits."""

import random
import resource
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import pronk as library
from pronk.runs.directory import RunDirectory
from tests.end_to_end.test_train import ENDLESS, family, running, start_training, trained_steps
from tests.support.processes import pronk, wait_for
from tests.support.unruly import unruly

SMALL = ("actors.count=1", "actors.envs_per_actor=4", "algo.batch_steps=128")


@pytest.mark.long
def test_a_messy_environment_touches_neither_the_caller_nor_the_run(tmp_path, monkeypatch, capfd):
    (assets := tmp_path / "assets").mkdir()
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.chdir(tmp_path)

    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGTSTP, signal.SIGCONT)]
        return Path.cwd(), random.getstate(), np.random.get_state()[1].tolist(), handlers

    before = state()
    overrides = {"env.kwargs.folder": str(assets), "stop.steps": 1000}
    actors = {"count": 1, "envs_per_actor": 1}
    result = library.train(unruly("Messy"), {**overrides, "actors": actors}, "run")
    assert state() == before
    assert (result["run_dir"], (tmp_path / "run/result.json").exists()) == ("run", True)
    pids = [int(path.stem) for path in assets.iterdir()]
    assert not running(psutil.Process(pid) for pid in pids if psutil.pid_exists(pid))
    shown = capfd.readouterr().err
    assert (len(pids), shown.count("[environment] made")) == (4, 1)
    assert len(shown) < 5000


@pytest.mark.parametrize(
    ("how", "cause", "stacks"),
    [
        ("raises", "KeyError: 'torque", 1),
        ("exits", "exit", None),
        ("vanishes", "exited with status 0", 0),
        ("segfault", "SIGSEGV", 1),
        ("blocks", "took over 1 seconds; if it needs longer, raise env.reset_timeout_seconds", 0),
    ],
)
def test_an_environment_that_cannot_be_made_is_bad_input(tmp_path, how, cause, stacks):
    settings = f"env.kwargs.how={how}", "env.reset_timeout_seconds=1"
    failed = pronk("train", unruly("Fails"), *settings, "--run-dir", tmp_path / "run")
    assert failed.returncode == 2
    assert cause in failed.stderr.splitlines()[-1]
    assert stacks in (None, failed.stderr.count("(most recent call"))
    assert not list(tmp_path.iterdir())


def test_a_module_that_fails_at_import_gives_one_traceback_and_no_config(tmp_path):
    (tmp_path / "mine.py").write_text("print('loading')\n{}['torque']")
    failed = pronk("config", "cartpole", "env.id=mine:make", cwd=tmp_path)
    assert (failed.returncode, failed.stdout, failed.stderr.count("Traceback")) == (2, "", 1)
    assert "KeyError: 'torque'" in failed.stderr.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "cause", "stacks"),
    [("raises", "torque", 1), ("vanishes", "exited with status 0 before the run had finished", 0)],
)
def test_actors_that_keep_failing_give_at_most_one_traceback(tmp_path, how, cause, stacks):
    settings = f"env.kwargs.how={how}", "env.kwargs.at=1", f"actors.count={1 + stacks}"
    failed = pronk("train", unruly("Fails"), *settings, "--run-dir", tmp_path)
    lines = failed.stderr.splitlines()
    assert (failed.returncode, failed.stderr.count("Traceback")) == (1, stacks)
    assert cause in lines[-1]
    assert len(lines) < 40


@pytest.mark.slow
def test_ctrl_z_pauses_every_rank_and_a_paused_launcher_can_be_killed(processes):
    launcher = start_training(processes, *ENDLESS, "learner.ranks=2")
    wait_for(lambda: trained_steps(processes))
    members = [psutil.Process(launcher.pid), *family(launcher)]
    workers = members[:1]
    for member in members:
        with suppress(psutil.NoSuchProcess):  # The process that starts a sentry is brief.
            workers += [member] * ("-m" in member.cmdline())
    assert len(workers) == 6

    def pause():
        launcher.send_signal(signal.SIGTSTP)
        wait_for(lambda: {x.status() for x in workers} == {psutil.STATUS_STOPPED})

    pause()
    before = trained_steps(processes)
    launcher.send_signal(signal.SIGCONT)
    wait_for(lambda: trained_steps(processes) > before + 5000)
    pause()
    launcher.kill()
    wait_for(lambda: not running(members))


@pytest.mark.long
def test_a_name_with_two_meanings_is_refused_and_each_can_be_named(tmp_path):
    first = ("cartpole", "stop.steps=2000", "algo.gamma=0.5", "--run-dir", "cartpole")
    trained = pronk("train", *first, cwd=tmp_path)
    assert trained.stdout.endswith("The goal, stop.return_mean=450, was not reached.\n")
    shutil.copytree(tmp_path / "cartpole", tmp_path / "Acrobot-v1")
    (tmp_path / "pendulum").write_text("{preset: cartpole, algo: {gamma: 0.5}}")
    for command, name, other in [
        ("train", "cartpole", "preset=cartpole"),
        ("config", "pendulum", "preset=pendulum"),
        ("config", "Acrobot-v1", "env.id=Acrobot-v1"),
    ]:
        refused = pronk(command, name, cwd=tmp_path)
        assert refused.returncode == 2
        assert f"write ./{name} for the" in refused.stderr
        assert f"or {other} for the" in refused.stderr
        assert "gamma: 0.5\n" in pronk("config", f"./{name}", cwd=tmp_path).stdout
        assert "gamma: 0.9" in pronk("config", other, cwd=tmp_path).stdout

    resumed = pronk("train", "cartpole", "stop.steps=6000", "--run-dir", "cartpole", cwd=tmp_path)
    assert resumed.returncode == 0
    assert "Changing the settings of cartpole: algo.gamma from 0.5 to 0.99;" in resumed.stderr
    assert RunDirectory(tmp_path / "cartpole").result()["incarnation"] == 2


@pytest.mark.slow
def test_a_run_with_no_update_says_so_and_resumes_only_with_its_own_spaces(tmp_path):
    settings = "env.kwargs.mask=true", "stop.steps=1", *SMALL, "algo.batch_steps=4096"
    ended = pronk("train", unruly("Plain"), *settings, "--run-dir", tmp_path)
    assert ended.returncode == 0
    assert "no update" in ended.stdout.splitlines()[-1]
    assert "pronk eval" not in ended.stdout
    assert "return 8e-12" in ended.stdout

    for change, difference in [("actions=3", "3 choices"), ("mask=false", "no action_mask")]:
        refused = pronk("train", tmp_path, "stop.steps=9000", f"env.kwargs.{change}")
        assert (refused.returncode, refused.stderr.count(difference)) == (2, 1)
    assert not (tmp_path / "incarnations/000002.json").exists()


def test_more_actors_than_there_are_open_files_for_are_refused(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))

    failed = pronk("train", "cartpole", "actors.count=9", cwd=tmp_path, preexec_fn=limit)
    assert failed.returncode == 2
    assert "actors.count=9 needs about" in failed.stderr
    assert "the limit is 48" in failed.stderr
