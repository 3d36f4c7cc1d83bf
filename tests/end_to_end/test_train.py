"""`pronk train`, from start to finish and cut short."""

import json
import os
import pty
import re
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from pronk.runs.directory import RunDirectory
from tests.support.pipeline import toy
from tests.support.processes import pronk, read_lines, wait_for
from tests.support.scores import STEADY_SCHEDULE, TRAINED_ON_CARTPOLE

ENDLESS = ("cartpole", "stop.return_mean=null", "stop.steps=null", "actors.count=1")


def start_training(processes, *arguments, **options):
    arguments = (*arguments, "metrics.every_seconds=0.1", "--run-dir", processes.run_dir)
    return processes.start("pronk", "train", *arguments, **options)


def trained_steps(processes):
    lines = read_lines(processes.run_dir / "metrics.jsonl")
    return lines[-1]["trained_steps"] if lines else 0


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def running(members):
    alive = []
    for member in members:
        with suppress(psutil.NoSuchProcess):
            alive += [member] * (member.status() != psutil.STATUS_ZOMBIE)
    return alive


def test_cartpole_is_learned_played_and_resumed(tmp_path):
    run = tmp_path / "my [run]"
    trained = pronk(
        "train", "cartpole", "stop.steps=3e6", f"algo.lr={STEADY_SCHEDULE}", "--run-dir", run
    )
    assert trained.returncode == 0, trained.stderr
    assert str(run) in trained.stdout
    result = json.loads((run / "result.json").read_text())
    assert result["stopped_by"] == "return_mean"
    assert result["return_mean"] >= 450
    assert result.keys() - read_lines(run / "metrics.jsonl")[-1].keys() == {"stopped_by"}
    assert result.keys() >= {
        *("seconds", "env_steps", "trained_steps", "episodes", "return_min", "return_max"),
        *("episode_length_mean", "policy_lag_mean", "policy_loss", "value_loss", "entropy", "kl"),
        *("explained_variance", "grad_norm", "rho_clipped", "lr"),
    }

    report = json.loads(pronk("eval", run, "--episodes", 20, "--json").stdout)
    assert report["episodes"] == len(report["returns"]) == 20
    assert report["return_mean"] > TRAINED_ON_CARTPOLE

    again = pronk("train", run)
    assert (again.returncode, again.stdout.count("Nothing left to do")) == (0, 1)
    assert json.loads((run / "result.json").read_text()) == result

    refused = pronk("train", "cartpole", "seed=5", "--run-dir", run)
    assert (refused.returncode, refused.stderr.count("seed is 0 in this run")) == (2, 1)
    assert RunDirectory(run).config().seed == 0

    more = result["env_steps"] + 5000
    further = pronk("train", run, "stop.return_mean=null", f"stop.steps={more}")
    assert further.returncode == 0
    assert (
        f"stop.steps from 3000000 to {more}; stop.return_mean from 450.0 to null" in further.stderr
    )
    resumed = json.loads((run / "result.json").read_text())
    assert resumed["stopped_by"] == "steps"
    assert resumed["updates"] > result["updates"]
    assert resumed["return_mean"] > 250


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_any_signal_leaves_a_checkpoint_of_every_update_and_no_process(processes, number):
    launcher = start_training(processes, *ENDLESS, "stop.seconds=600")
    wait_for(lambda: re.search(r"return .* steps/s  lag .* left\n", launcher.output()))
    wait_for(lambda: len(family(launcher)) == 4)  # The process that starts a sentry is brief.
    members = family(launcher)
    launcher.send_signal(number)
    if number == signal.SIGKILL:
        wait_for(lambda: not running(members))
    else:
        assert launcher.wait(60) == 128 + number
        assert not running(members)
    saved = RunDirectory(processes.run_dir).checkpoints.load()
    assert saved.progress.trained_steps == trained_steps(processes) > 0
    assert not (processes.run_dir / "result.json").exists()
    assert "The learner is on " in launcher.output()
    assert "\x1b" not in launcher.output()
    assert "Traceback" not in launcher.output()


@pytest.mark.long
def test_even_a_hung_actor_and_its_simulator_go_when_the_launcher_is_killed(processes):
    marker = processes.folder / "stepping"
    arguments = toy("StartsSimulator"), f"env.kwargs.marker={marker}", "actors.count=1"
    launcher = start_training(processes, *arguments)
    wait_for(marker.exists)
    members = family(launcher)
    assert "sleep" in [member.name() for member in members]
    launcher.kill()
    wait_for(lambda: not running(members))


@pytest.mark.slow
def test_any_service_that_is_killed_is_replaced(processes):
    launcher = start_training(processes, *ENDLESS, "checkpoint.every_seconds=0.2")
    wait_for(lambda: trained_steps(processes))

    def kill(module):
        next(m for m in running(family(launcher)) if module in m.cmdline()).kill()

    kill("pronk_actor"), kill("pronk_weights")
    wait_for(lambda: launcher.output().count("replacing") == 2)
    before = trained_steps(processes)
    wait_for(lambda: trained_steps(processes) > before + 20_000)
    before = trained_steps(processes)
    kill("pronk_learner")
    wait_for(lambda: trained_steps(processes) > before + 5000)
    assert "replacing learner: the learner was killed by signal 9" in launcher.output()


@pytest.mark.parametrize(
    ("how", "cause"), [("raises", "the [simulator] fell over"), ("nan", "rewards: holds a NaN")]
)
@pytest.mark.long
def test_an_environment_that_always_fails_ends_the_run_with_its_cause(tmp_path, how, cause):
    arguments = toy("Broken"), f"env.kwargs.how={how}", "actors.count=1", "--run-dir", tmp_path
    failed = pronk("train", *arguments)
    assert failed.returncode == 1
    assert cause in failed.stderr
    assert "actor 1 failed 3 times in a row" in failed.stderr.splitlines()[-1]


def test_progress_is_live_on_a_terminal(processes):
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    launcher = start_training(
        processes, *ENDLESS, "stop.seconds=2", stderr=terminal, env=environment
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while data := os.read(screen, 4096):
            shown += data
    os.close(screen)
    assert launcher.wait(60) == 0
    assert re.search(rb"\x1b\[2K.*return .* steps/s  lag .* left", shown)
    assert "Reached stop.seconds" in launcher.output()


def test_a_local_run_has_a_token_that_only_its_users_status_finds(processes):
    launcher = start_training(processes, *ENDLESS)
    address = wait_for(lambda: re.search(r"pronk status (\S+);", launcher.output()))[1]
    wait_for(lambda: "the limit: " in pronk("status", address).stdout)
    stranger = pronk("status", address, env={**os.environ, "XDG_RUNTIME_DIR": "/nowhere"})
    assert (stranger.returncode, stranger.stderr.count("it needs a token")) == (2, 1)

    kept = Path(os.environ["XDG_RUNTIME_DIR"], "pronk", f"token-{address.split(':')[1]}")
    token = kept.read_text()
    assert (len(token), kept.stat().st_mode & 0o777) == (43, 0o600)
    assert token not in str([member.cmdline() for member in family(launcher)])
    launcher.terminate()
    launcher.wait(60)
    assert not kept.exists()
    files = [path for path in processes.folder.rglob("*") if path.is_file()]
    assert not any(token.encode() in path.read_bytes() for path in files)
