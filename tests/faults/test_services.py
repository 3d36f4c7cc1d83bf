"""One fault at a time, with real processes."""

import shutil
import signal
import socket
import subprocess
import sys

import pytest

from pronk.runs.directory import RunDirectory
from tests.support.pipeline import make_config, toy
from tests.support.processes import pronk, wait_for


@pytest.mark.slow
def test_a_signal_cuts_short_a_batch_that_would_take_hours_and_keeps_its_updates(processes):
    processes.weights(), processes.actor()
    learner = processes.learner(make_config(algo={"epochs": 10**7}))
    wait_for(lambda: processes.status().metrics.get("queued_steps"))
    learner.terminate()
    assert learner.wait(90) == 128 + signal.SIGTERM
    saved = RunDirectory(processes.run_dir).checkpoints.load()
    assert saved.progress.updates == saved.training["optimizer.value_head.output.bias.step"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "shown"),
    [
        ("segfault", "Segmentation fault"),
        ("raises", "no second"),
        ("nan", "observation: holds a NaN"),
    ],
)
def test_a_reset_that_always_fails_ends_a_local_run_with_its_steps_saved(tmp_path, how, shown):
    settings = f"env.kwargs.how={how}", "actors.count=1", "algo.batch_steps=256"
    settings += ("algo.unroll_steps=16",)
    failed = pronk(
        "train", toy("FailsLate"), *settings, "actors.envs_per_actor=16", "--run-dir", tmp_path
    )
    assert (failed.returncode, shown in failed.stderr) == (1, True)
    assert "actor 1 failed 3 times in a row" in failed.stderr.splitlines()[-1]
    progress = RunDirectory(tmp_path).checkpoints.load().progress
    assert (progress.env_steps, progress.episodes) == (3 * 256, 0)  # No false ending.


@pytest.mark.slow
def test_actors_that_crash_without_a_word_are_shown_and_end_the_run(processes):
    settings = {"env": {"kwargs": {"how": "segfault"}}, "actors": {"patience_seconds": 0.1}}
    learner, _ = processes.learner(make_config(toy("Broken"), **settings)), processes.weights()
    assert processes.actor().wait(90) == -signal.SIGSEGV
    assert wait_for(lambda: processes.status().actor_failure.host) == socket.gethostname()
    processes.actor().wait(90), processes.actor()
    assert learner.wait(90) == 1
    assert "vanished before its first chunk" in learner.output().splitlines()[-1]


@pytest.mark.slow
def test_like_actors_have_their_own_seeds_through_restarts_and_a_time_without_any(processes):
    (folder := processes.folder / "seeds").mkdir()
    config = make_config(toy("Seeded"), env={"kwargs": {"folder": str(folder)}}, algo={"lr": 0})

    def played():
        return {path.read_text() for path in folder.iterdir()} - {""}

    learner, _, first = processes.learner(config), processes.weights(), processes.actor()
    wait_for(lambda: len(played()) == 4)
    first.kill()
    wait_for(lambda: processes.status().advice.limited_by == "no_actors")
    processes.actor(), processes.actor()
    wait_for(lambda: len(played()) == 12)
    learner.kill(), learner.wait()
    processes.learner(config)
    wait_for(lambda: len(played()) == 20)


@pytest.mark.slow
def test_a_run_is_rewound_each_time_that_it_is_asked(tmp_path):
    def train(steps, *flags):
        settings = f"stop.steps={steps}", "stop.return_mean=off", "checkpoint.keep=9"
        done = pronk("train", "cartpole", *settings, "--run-dir", tmp_path, *flags)
        assert done.returncode == 0, done.stderr

    train(4000)
    early = (directory := RunDirectory(tmp_path)).checkpoints.load()
    train(30_000)
    for _ in range(2):
        train(8000, "--resume-from", early.name)
        assert 8000 <= directory.result()["env_steps"] < 9100
    for name in ("metrics", "episodes"):
        marks = {(x["incarnation"], x.get("abandoned", False)) for x in directory.read_lines(name)}
        assert marks == {(1, False), (2, True), (3, True), (4, False)}


@pytest.mark.slow
def test_a_full_disk_ends_the_run_with_its_cause_and_harms_no_checkpoint(tmp_path):
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    script = (
        'mkdir small && mount -t tmpfs -o size=4m none small || exit 9; "$@" --run-dir small; '
        "status=$?; cp -r small copy; exit $status"
    )
    settings = ["checkpoint.every_seconds=0.01", "checkpoint.keep=99", "model.layers=[256,256]"]
    train = [sys.executable, "-c", "import pronk.cli.app as a; a.main()", "train", "cartpole"]
    command = [*private, "sh", "-c", script, "sh", *train, *settings]
    failed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=500)
    assert failed.returncode == 1, failed.stderr
    assert failed.stderr.endswith(": No space left on device\n")
    assert "Traceback" not in failed.stderr
    checkpoints = RunDirectory(tmp_path / "copy").checkpoints
    assert len([checkpoints.load(name) for name in checkpoints.folders()]) >= 2
