"""What the learner does about slow actors, users' modules, pauses, limits and changed runs."""

import resource
import signal
import time

import grpc
import pytest

import pronk
from pronk.errors import PronkError
from pronk.runs.directory import RunDirectory
from pronk.runtime.rpc import open_channel
from pronk.v1.learner_service_pb2 import RegisterRequest
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub
from pronk.wire import PROTOCOL_VERSION
from tests.support import processes as commands
from tests.support.pipeline import make_config
from tests.support.processes import PLAIN, read_lines, wait_for

COIN = "tests.support.glitches:Coin"
OFTEN = {"every_seconds": 0.1}


@pytest.mark.parametrize(
    ("name", "seconds", "holds_lock"),
    [
        ("impala", 3, False),
        pytest.param("a3c", 3, False, marks=pytest.mark.long),
        pytest.param("ppo", 20, True, marks=pytest.mark.long),  # Longer than the keep-alive.
    ],
)
def test_a_slow_reset_loses_no_step(processes, name, seconds, holds_lock):
    env = {"kwargs": {"seconds": seconds, "holds_lock": holds_lock}}
    algo = {"name": name, "minibatch_steps": 32}
    config = make_config("tests.support.glitches:SlowReset", env=env, algo=algo, metrics=OFTEN)
    learner, _ = processes.learner(config, "--log-level=debug"), processes.weights()
    processes.actor(), processes.actor()
    wait_for(lambda: all(f"chunk 4 of actor {n} " in learner.output() for n in (1, 2)))
    processes.wait_for_batches()
    learner.terminate()
    learner.wait(60)
    lines = read_lines(processes.run_dir / "metrics.jsonl")
    lag = max(line.get("policy_lag_max", 0) for line in lines)
    assert lines[-1]["dropped_steps"] == 0
    assert (lag > config.lag_for(3)) == (name == "impala")


def test_a_users_buffers_and_diagnostics_are_kept_and_its_failure_saves_them(processes):
    algo = {"name": "tests.support.glitches:SometimesLogs"}
    model = {"encoder": "tests.support.glitches:CountingEncoder"}
    learner = processes.learner(make_config(COIN, algo=algo, model=model, metrics=OFTEN, seed=13))
    processes.weights(), processes.actor()
    assert learner.wait(90) == 1
    assert "ZeroDivisionError: in the loss" in learner.output().splitlines()[-1]
    assert RunDirectory(processes.run_dir).checkpoints.load().progress.updates == 40
    encoder = pronk.load_policy(processes.run_dir).step.network.trunk.encoder
    calls, mask = encoder.buffers()
    assert (calls.item(), mask.tolist()) == (2 * 40, [0, -float("inf")])
    assert read_lines(processes.run_dir / "metrics.jsonl")[-1]["even"] == 2


@pytest.mark.slow
def test_appo_counts_the_lag_of_reuse_a_pause_is_no_time_and_a_threads_failure_saves(processes):
    algo = {"name": "appo", "epochs": 3, "max_lag": 0}
    learner = processes.learner(make_config(COIN, algo=algo, metrics=OFTEN))
    processes.weights(), processes.actor()
    wait_for(lambda: processes.status().metrics.get("batches", 0) > 20)
    processes.wait_for_batches(50)
    start, before = time.monotonic(), processes.status().metrics
    learner.send_signal(signal.SIGSTOP)
    time.sleep(3)
    learner.send_signal(signal.SIGCONT)
    wait_for(lambda: processes.status().metrics["batches"] > before["batches"] + 50)
    after = processes.status().metrics
    assert after["seconds"] - before["seconds"] < time.monotonic() - start - 2
    assert (after["policy_lag_max"], round(after["policy_lag_mean"])) == (2, 1)

    (log := processes.run_dir / "episodes.jsonl").with_name("link").symlink_to(processes.folder)
    log.with_name("link").replace(log)  # The reporter can't append to a folder.
    assert learner.wait(90) == 1
    assert RunDirectory(processes.run_dir).checkpoints.load().progress.batches >= after["batches"]


@pytest.mark.parametrize(("hard", "taken"), [(4096, 400), (300, 155)])
def test_a_learner_takes_all_the_actors_that_it_has_files_for(processes, hard, taken):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))

    learner = processes.learner(make_config(), preexec_fn=limit)
    processes.status()
    calls, refusal = [], ""
    while len(calls) < 400 and not refusal:
        channel = open_channel(processes.learner_address, PLAIN)
        call = LearnerServiceStub(channel).Register(
            RegisterRequest(protocol_version=PROTOCOL_VERSION)
        )
        try:
            calls.append((channel, call, next(call)))
        except grpc.RpcError as error:
            refusal = error.details()
    assert (len(calls), "ulimit -Hn" in refusal, learner.poll()) == (taken, taken < 400, None)
    for channel, *_ in calls:
        channel.close()


@pytest.mark.long
def test_a_resume_changes_nothing_until_it_trains_and_then_forgets_an_old_tasks_returns(tmp_path):
    def files():
        paths = (x for x in tmp_path.rglob("*") if x.is_file() and "incarnations" not in x.parts)
        return {path: path.read_bytes() for path in paths}

    settings = {"actors.count": 1, "algo.lr": [[0, 3e-3], [20_000, 1e-3]], "stop.steps": 30_000}
    assert pronk.train(COIN, settings, tmp_path, quiet=True)["return_mean"] > 7
    before, (first, _) = files(), RunDirectory(tmp_path).checkpoints.best()
    with pytest.raises(PronkError):
        pronk.train(tmp_path, {"env.kwargs.prize": "gold", "stop.steps": 1e6}, resume_from="best")
    assert files() == before
    assert (
        "keeps its earlier settings"
        in commands.pronk("train", tmp_path, "env.kwargs.prize=gold").stderr
    )
    assert files() == before

    changes = "env.kwargs.prize=0.1", "stop.return_mean=7", "stop.steps=40000", "checkpoint.keep=1"
    resumed = commands.pronk("train", tmp_path, *changes, "checkpoint.keep_every_seconds=null")
    assert "earlier returns no longer count" in resumed.stderr
    assert "the schedule of algo.lr ends at 20,000 steps" in resumed.stderr
    directory = RunDirectory(tmp_path)
    assert directory.result()["stopped_by"] == "steps"
    oldest, *later = directory.checkpoints.names()
    assert (oldest, {*later}) == (first, {directory.checkpoints.load("best").name, later[-1]})


@pytest.mark.parametrize(
    ("algo", "reason"),
    [
        ({"batch_steps": 3200}, "a batch needs 3,200; lower algo.batch_steps"),
        ({"name": "dqn"}, "updates begin at 5,000; lower algo.replay_start_steps"),
    ],
)
@pytest.mark.slow
def test_a_run_that_made_no_update_says_why(processes, algo, reason):
    learner = processes.learner(make_config(COIN, algo=algo, stop={"steps": 320}))
    processes.weights(), processes.actor()
    assert learner.wait(90) == 0
    assert f"the run made no update: it got 320 steps, and {reason}" in learner.output()
