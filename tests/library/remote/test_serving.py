"""`pronk serve`, as a real process."""

import shutil

import grpc
import gymnasium
import numpy as np
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from gymnasium.spaces import Box, Discrete

import pronk
from pronk.remote import SERVICE
from pronk.runs.directory import RunDirectory
from pronk.runtime.rpc import open_channel
from pronk.runtime.security import Security
from pronk.v1 import policy_service_pb2 as pb
from tests.support import processes as programs
from tests.support.certificates import Authority
from tests.support.processes import PLAIN, Processes, refusal, scrape, wait_for
from tests.support.remote import FIRST, NEXT, TERMINATED, Stream, step

INVALID, EXHAUSTED = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED
MEMORY = {
    "model.core": "lstm",
    "connectors.observations": ["frame_stack", "previous_action", "previous_reward"],
}


def serve(processes, run, *flags, **options):
    address, metrics = processes.ports.take(), processes.ports.take()
    flags = "--listen", address, "--metrics", metrics, *flags
    server = processes.start("pronk", "serve", run, *flags, **options)
    server.address, server.scrape = address, lambda: scrape(metrics)
    return server


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "run"
    pronk.train("CartPole-v1", {**MEMORY, "stop.steps": 2048}, folder, quiet=True)
    return folder


@pytest.fixture(scope="module")
def server(run):
    processes = Processes(run.parent)
    yield serve(processes, run, "--deterministic")
    processes.close()


def test_episodes_that_overlap_each_get_the_actions_of_predict(run, server):
    policy, random = pronk.load_policy(run), np.random.default_rng(0)
    states, taken = {}, set()
    with Stream(server.address) as stream:
        stream.send(hello={})
        for _ in range(60):
            steps, expected = [], []
            for env in random.permutation(5)[: random.integers(1, 6)].tolist():
                seen, is_first = (
                    3 * random.normal(size=4),
                    env not in states or random.random() < 0.2,
                )
                reward = 0.0 if is_first else random.normal()
                if not is_first:  # Half of it comes on its own.
                    steps.append(step(pb.STEP_KIND_REWARD, env=env, reward=reward / 2))
                steps.append(step(FIRST if is_first else NEXT, seen, env=env, reward=reward / 2))
                state = None if is_first else states[env]
                action, states[env] = policy.predict(seen, state, is_first, True, reward=reward)
                expected.append((env, [action]))
                taken.add(action)
            actions = stream.send(*steps).actions
            assert [(x.env, x.parts["action"].numbers[:]) for x in actions] == expected
    assert taken == {0, 1}


def test_it_has_health_checks_reflection_and_metrics_but_no_torch(server):
    with pronk.connect(str(server.address)) as client:
        (total,) = client.play(gymnasium.make("CartPole-v1"), episodes=1)
    assert server.scrape()["pronk_policy_actions_total"] >= total > 0
    with open_channel(server.address, PLAIN) as channel:
        check = health_pb2.HealthCheckRequest(service=SERVICE)
        status = health_pb2_grpc.HealthStub(channel).Check(check).status
        assert status == health_pb2.HealthCheckResponse.SERVING
        assert SERVICE in ProtoReflectionDescriptorDatabase(channel).get_services()
    libraries = "".join(x.path for x in psutil.Process(server.pid).memory_maps())
    assert "onnxruntime" in libraries
    assert "libtorch" not in libraries


WIDE = {"observation": {"box": {"shape": [5]}}, "action": {"discrete": {"count": 2}}}
SETS = {"tuple": {"spaces": [{"sequence": {"entity": {"box": {"shape": [3]}}}}] * 40}}
PADDED = {**WIDE, "observation": SETS, "max_entities": 2**20}
HUGE = {**WIDE, "observation": {"box": {"shape": [2**13, 2**13]}}}


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        ({"steps": [step()]}, INVALID, "`hello` should be in the first"),
        ({"hello": {"spaces": WIDE}}, INVALID, "has shape (5,) instead of (4,)"),
        ({"hello": {"spaces": HUGE}}, INVALID, "4,194,304 numbers or choices at most"),
        ({"hello": {"spaces": PADDED}}, INVALID, "4,194,304 numbers or choices at most"),
        ({"hello": {"spaces": {}}}, INVALID, "no known kind"),
        ({"hello": {"agent": "red"}}, INVALID, "single agent"),
        ([step(0)], INVALID, "should have a `kind`"),
        ([step(numbers=[0, np.nan, 0, 0])], INVALID, "env 0: observation holds nan"),
        ([step(numbers=[0, 1e30, 0, 0], env=3)], INVALID, "env 3: observation holds 1"),
        ([step(NEXT, reward=np.inf)], INVALID, "the reward is inf"),
        ([step(numbers=[0])], INVALID, "should have 4 numbers, not 1"),
        ([step(observation={"observation": {"raw": b"abc"}})], INVALID, "16 bytes, not 3"),
        ([step(observation={"obs": {}})], INVALID, "no part 'observation'"),
        ([step(), step(TERMINATED)], INVALID, "before its action has come"),
        ([step(env=4096)], INVALID, "from 0 to 4,095"),
        ([step(observation={"observation": {"raw": bytes(2**24)}})], EXHAUSTED, "larger than max"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_mistake_ends_only_its_own_stream(server, request_, code, words):
    fields = request_ if isinstance(request_, dict) else {"hello": {}, "steps": request_}
    with Stream(server.address) as good, Stream(server.address) as bad:
        good.send(step(), hello={})
        status, details = refusal(lambda: bad.send(*fields.pop("steps", []), **fields))
        assert (status, words in details) == (code, True), details
        assert len(good.send(step(NEXT)).actions) == 1


def test_bytes_that_are_no_message_are_refused(server):
    with open_channel(server.address, PLAIN) as channel:
        responses = channel.stream_stream(f"/{SERVICE}/Play")(
            iter([b"\xff\xff"]), wait_for_ready=True
        )
        assert refusal(lambda: next(responses)) == (INVALID, "a request is not a PlayRequest")


def test_episodes_are_limited_and_a_client_that_leaves_makes_room(server):
    wait_for(lambda: server.scrape()["pronk_policy_streams"] == 0)
    with Stream(server.address) as many:
        assert len(many.send(*(step(env=i) for i in range(4096)), hello={}).actions) == 4096
        with Stream(server.address) as late:
            assert refusal(lambda: late.send(step(), hello={}))[0] == EXHAUSTED
    wait_for(lambda: server.scrape()["pronk_policy_streams"] == 0)
    with Stream(server.address) as late:
        assert late.send(step(), hello={}).actions


def test_the_python_client_names_its_mistakes(server):
    with pytest.raises(pronk.InputError, match="not the policy's"):
        pronk.connect(server.address.port, Box(0, 1, (4,)), Discrete(3)).begin(np.zeros(4))
    with pronk.connect(server.address.port) as client:
        client.begin(np.zeros(4))
        assert client.step(np.zeros(4), terminated=True) is None
        with pytest.raises(pronk.InputError, match="should be STEP_KIND_FIRST"):
            client.step(np.zeros(4))


@pytest.mark.slow
def test_it_follows_a_run_behind_a_token_and_tls(run, processes, monkeypatch):
    authority, copy = Authority(processes.folder / "tls", "127.0.0.1"), processes.folder / "copy"
    shutil.copytree(run, copy)
    monkeypatch.setenv("PRONK_CLIENT_TOKEN", "open sesame")
    server = serve(processes, copy, "--follow", *authority.flags)
    address, secure = str(server.address), Security("open sesame", authority=authority.ca)
    with pronk.connect(address, security=secure) as client:
        client.begin(np.zeros(4))
        with pytest.raises(pronk.InputError, match="token is wrong; set PRONK_CLIENT_TOKEN"):
            pronk.connect(address, security=Security("x", authority=authority.ca)).begin([0] * 4)
        steps = pronk.train(copy, {"stop.steps": 4096}, quiet=True).env_steps
        wait_for(lambda: server.scrape()["pronk_policy_env_steps"] == steps)
        assert client.step(np.zeros(4), 1.0) in (0, 1)
    wait_for(lambda: RunDirectory(copy).checkpoints.names()[-1] in server.output())


def test_it_does_not_listen_beyond_loopback_without_a_token(run):
    done = programs.pronk("serve", run, "--listen", "0.0.0.0:0")
    assert (done.returncode, "set PRONK_CLIENT_TOKEN" in done.stderr) == (2, True), done.stderr
