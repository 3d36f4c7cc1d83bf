"""Training on environments in clients: the user's own, and those of `actors.clients`."""

import contextlib
import itertools
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import gymnasium
import numpy as np
import pytest

import pronk
from pronk.config.loading import load_config
from pronk.runs.directory import RunDirectory
from pronk.runtime.address import Address
from pronk.runtime.rpc import open_channel, with_token
from pronk.runtime.security import Security
from pronk.v1.learner_service_pb2 import SteerRequest
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub
from tests.support import envs, structured
from tests.support import processes as programs
from tests.support.manual import ROOT
from tests.support.processes import refusal, wait_for
from tests.support.remote import NEXT, Stream, step


class Recall(gymnasium.Env):
    """Shows a cue, and three steps later pays for repeating it. One other action is legal."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1]), {"action_mask": np.int8([1, 1, 0])}

    def step(self, action):
        assert action != 2
        self.t += 1
        is_right = self.t == 3 and action == self.cue
        info = {"action_mask": np.int8([1, 1, 0]), "t": 1, "is_success": is_right}
        return np.float32([0]), float(is_right), self.t == 3, False, info


def train_remote(processes, *arguments):
    address = processes.ports.take()
    flags = "--serve", address, "--run-dir", processes.run_dir
    return processes.start("pronk", "train", *arguments, *flags), str(address)


def play(address, env):
    with pronk.connect(address) as client:
        return client.play(env)


def test_clients_with_masks_teach_a_policy_with_memory_until_its_goal_is_confirmed(processes):
    stops = "stop.return_mean=0.9", "stop.steps=60_000"
    run, address = train_remote(
        processes, "remote", "model.core=gru", "env.metrics={t: sum}", *stops
    )
    with ThreadPoolExecutor() as pool:
        played = [*pool.map(lambda _: play(address, Recall()), range(3))]
    assert run.wait() == 0, run.output()
    assert "To play it: pronk serve" in run.output()
    result = RunDirectory(processes.run_dir).result()
    assert (result["stopped_by"], result["info_t"]) == ("return_mean", 3)
    assert result["checked_return_mean"] >= 0.9
    assert result["success_rate"] == pytest.approx(result["return_mean"])
    assert all(played)
    assert result["episodes"] <= sum(map(len, played))
    done = programs.pronk("eval", processes.run_dir)
    assert (done.returncode, "pronk serve" in done.stderr) == (2, True), done.stderr


@pytest.mark.slow
def test_a_run_is_resumed_and_a_bad_client_harms_it_in_no_way(processes):
    run, address = train_remote(processes, "remote", "stop.steps=1500")
    connecting = processes.start("pronk", "connect", address, "CartPole-v1", "--envs=4")
    assert (run.wait(), connecting.wait()) == (0, 0), run.output() + connecting.output()
    assert RunDirectory(processes.run_dir).recipe().facts.reward_threshold == 475

    run, address = train_remote(processes, processes.run_dir, "stop.steps=4000")
    with pronk.connect(address) as good, ThreadPoolExecutor() as pool:
        playing = pool.submit(good.play, gymnasium.make("CartPole-v1"))
        wait_for(lambda: "Resuming" in run.output())
        with pytest.raises(pronk.InputError, match="not the policy's"):
            play(address, gymnasium.make("Acrobot-v1"))
        with Stream(Address.parse(address)) as bad:
            bad.send(step(), hello={})
            assert "nan" in refusal(lambda: bad.send(step(NEXT, reward=np.nan)))[1]
        assert playing.result()
    assert run.wait() == 0, run.output()
    assert RunDirectory(processes.run_dir).result()["env_steps"] >= 4000


@pytest.mark.slow
def test_a_silent_client_and_actors_without_clients_hold_up_nothing(processes):
    run, address = train_remote(processes, "remote", "actors.count=3", "stop.return_mean=4")
    with pronk.connect(address) as client:
        env = envs.Counter()
        client.play(env, episodes=1)
        with pronk.connect(address) as late:  # It gives no spaces, and may reach any actor.
            late.begin(*env.reset())
        with contextlib.suppress(pronk.RunFinished):
            for silent in itertools.cycle(range(1, 4000)):
                client.begin(*env.reset(), env=silent)  # This episode gets no second step.
                client.play(env, episodes=20)
    assert run.wait() == 0, run.output()
    assert RunDirectory(processes.run_dir).result()["checked_return_mean"] == 5


@pytest.mark.slow
def test_a_clients_token_cannot_steer_the_run(processes, monkeypatch):
    monkeypatch.setenv("PRONK_TOKEN", "the run's")
    run, address = train_remote(
        processes, "remote", "--listen", processes.learner_address.host + ":0"
    )
    token = wait_for(lambda: re.search(r"PRONK_CLIENT_TOKEN=(\S+)", run.output()))[1]
    with pytest.raises(pronk.InputError, match="needs a token"):
        play(address, envs.Counter())
    with pronk.connect(address, security=Security(token)) as client:
        while not (found := re.search(r"pronk status (\S+);", run.output())):
            client.play(envs.Counter(), episodes=1)
    learner = Address.parse(found[1])
    with open_channel(learner, Security(token)) as channel:
        stub = with_token(LearnerServiceStub(channel), token)
        code, _ = refusal(lambda: stub.Steer(SteerRequest(stop=True)))
    assert code == grpc.StatusCode.UNAUTHENTICATED
    run.terminate()
    run.wait()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("what", "settings"),
    [
        ("Pendulum-v1", {"algo.name": "sac"}),
        ("CartPole-v1", {"algo.name": "r2d2", "actors.count": 2}),
        ("CartPole-v1", {"model.core": "gtrxl", "actors.precision": "bfloat16"}),
        ("ALE/Breakout-v5", {"actors.envs_per_actor": 4, "algo.replay_start_steps": 500}),
        (structured.NextInRing, {"env.max_entities": 8}),
        (structured.EitherForm, {}),
        (structured.Luck, {}),
    ],
    ids=lambda x: getattr(x, "__name__", x if isinstance(x, str) else ""),
)
def test_one_setting_moves_any_environment_into_clients(tmp_path, what, settings):
    overrides = {**settings, "actors.clients": 2, "stop.steps": 3000}
    result = pronk.train(what, overrides, tmp_path, quiet=True)
    assert (result.stopped_by, result.updates > 0) == ("steps", True)


@pytest.mark.slow
def test_the_javascript_simulator_is_learned_with_no_settings_and_then_served(processes):
    for folder in ("examples/javascript", "protos"):
        shutil.copytree(ROOT / folder, processes.folder / folder, symlinks=True)
    example = processes.folder / "examples/javascript"
    subprocess.run(["npm", "ci", "--ignore-scripts"], cwd=example, check=True)

    def simulate(*arguments):
        return subprocess.check_output(["node", "docking.js", *arguments], cwd=example, text=True)

    run, address = train_remote(processes, "remote")
    simulate(address)
    assert run.wait() == 0, run.output()
    assert RunDirectory(processes.run_dir).result()["stopped_by"] == "return_mean"
    processes.start("pronk", "serve", processes.run_dir, "--listen", address)
    assert float(simulate(address, "100").split()[-1]) > 7  # Random play gets about -15.


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"env.id": "remote", "env.kwargs.level": 2}, "env.kwargs, since clients make"),
        ({"env.id": "remote", "actors.clients": 2}, "start clients yourself"),
        ({"env.id": "remote", "algo.max_lag": 0}, "set algo.max_lag=null"),
        ({"env.id": "A-v0", "actors.clients": 2, "evaluation.every_steps": 9}, "evaluation"),
    ],
)
def test_a_setting_that_clients_rule_out_is_named(settings, words):
    with pytest.raises(pronk.InputError, match=words):
        load_config("general-ppo", settings)
