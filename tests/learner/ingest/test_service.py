"""A real learner and weight store, with the test in the actor's place."""

from itertools import count
from queue import SimpleQueue

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from pronk.config.loading import parse_config
from pronk.runtime.rpc import open_channel
from pronk.v1 import learner_service_pb2 as pb
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub
from pronk.wire import PROTOCOL_VERSION
from pronk.wire.spaces import encode_spaces
from tests.support.pipeline import Pipeline, make_config, toy
from tests.support.processes import PLAIN, Processes, refusal, wait_for

LAGS = {"max_lag": 1, "drop_lag": 8}
CONFIG = make_config(toy("Counter"), env={"kwargs": {"ending": "terminated"}}, algo=LAGS)


class ScriptedActor:
    def __init__(self, stub, config=CONFIG):
        self.stub, self.pipeline = stub, Pipeline(config)
        self.registering = stub.Register(pb.RegisterRequest(protocol_version=PROTOCOL_VERSION))
        self.registration = next(self.registering)
        self.identity = self.registration.identity

    def join(self):
        self.requests = SimpleQueue()
        join = pb.Join(identity=self.identity, spaces=encode_spaces(self.pipeline.spaces))
        self.call = self.stub.StreamChunks(iter(self.requests.get, None), timeout=60)
        return self.exchange(join=join)

    def chunk(self, sequence):
        chunk = self.pipeline.next_message()
        chunk.sequence = sequence
        chunk.version.CopyFrom(self.grant.oldest)
        return chunk

    def exchange(self, **request):
        self.requests.put(pb.StreamChunksRequest(**request))
        self.grant = next(self.call).grant
        return self.grant


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    processes = Processes(tmp_path_factory.mktemp("learner"))
    processes.weights()
    processes.metrics = processes.learner(CONFIG).scrape
    processes.status()
    yield processes
    processes.close()


@pytest.fixture
def stub(run):
    with open_channel(run.learner_address, PLAIN) as channel:
        yield LearnerServiceStub(channel)


def test_both_servers_have_health_and_reflection(run):
    for address, name in ((run.learner_address, "Learner"), (run.weights_address, "Weights")):
        service = f"pronk.v1.{name}Service"
        with open_channel(address, PLAIN) as channel:
            for asked in ("", service):
                request = health_pb2.HealthCheckRequest(service=asked)
                answer = health_pb2_grpc.HealthStub(channel).Check(request, wait_for_ready=True)
                assert answer.status == answer.SERVING
            database = ProtoReflectionDescriptorDatabase(channel)
            assert service in database.get_services()
            assert database.FindFileContainingSymbol(service).service[0].name == f"{name}Service"


def test_registration_gives_the_config_the_store_and_a_new_identity(run, stub):
    first, second = ScriptedActor(stub), ScriptedActor(stub)
    assert parse_config(first.registration.config_json, "") == CONFIG
    assert first.registration.weights_address == str(run.weights_address)
    assert second.identity.number == first.identity.number + 1


def test_the_slot_of_an_actor_that_dies_before_it_joins_is_free_again(stub):
    dying = ScriptedActor(stub)
    slot = dying.registration.slot

    def slot_given():
        return next(
            stub.Register(pb.RegisterRequest(protocol_version=PROTOCOL_VERSION, slot=slot))
        ).slot

    assert slot_given() != slot
    dying.registering.cancel()
    wait_for(lambda: slot_given() == slot)


def test_large_chunks_that_threads_decode_are_counted_once_and_checked(processes):
    atari = {"atari": {"frame_size": 84}}
    config = make_config("ALE/Pong-v5", 16, 4, env=atari, algo=LAGS, model={"layers": [8]})
    processes.weights()
    scrape = processes.learner(config).scrape
    processes.status()
    with open_channel(processes.learner_address, PLAIN) as channel:
        actor = ScriptedActor(LearnerServiceStub(channel), config)
        actor.join()
        for sequence in (1, 1, 2):
            assert actor.exchange(chunk=actor.chunk(sequence)).acknowledged == sequence
        assert scrape()["pronk_learner_env_steps_total"] == 2 * 64
        damaged = actor.chunk(3)
        frames = damaged.observations["observation"]
        frames.zstd = frames.zstd[:-9]
        with pytest.raises(grpc.RpcError, match="observations: observation"):
            actor.exchange(chunk=damaged)


def test_a_chunk_that_is_sent_again_counts_once(run, stub):
    actor = ScriptedActor(stub)
    assert actor.join().acknowledged == 0
    before, chunk = run.metrics()["pronk_learner_env_steps_total"], actor.chunk(1)
    assert actor.exchange(chunk=chunk).acknowledged == 1
    actor.call.cancel()
    assert actor.join().acknowledged == 1
    actor.exchange(chunk=chunk)
    assert run.metrics()["pronk_learner_env_steps_total"] == before + 32
    assert run.metrics()["pronk_learner_duplicate_chunks_total"] == 1


def test_frozen_actors_hold_nothing_up_and_only_hopelessly_late_chunks_are_dropped(run, stub):
    late, hopeless, live = (ScriptedActor(stub) for _ in range(3))
    for actor in (late, hopeless):
        actor.join()  # Between them they now hold all the credit.
    start, sequences = live.join().oldest.batches, count(1)
    for actor, batches, dropped in ((late, 3, 0), (hopeless, 10, 32)):
        while live.grant.oldest.batches < start + batches:
            live.exchange(chunk=live.chunk(next(sequences)))
        assert actor.exchange(chunk=actor.chunk(1)).acknowledged == 1
        assert run.metrics()["pronk_learner_dropped_steps_total:stale"] == dropped


@pytest.mark.parametrize("field", ["rewards", "version"])
def test_a_bad_chunk_is_refused_by_name_and_others_carry_on(run, stub, field):
    bad, good = ScriptedActor(stub), ScriptedActor(stub)
    bad.join()
    chunk = bad.chunk(1)
    chunk.ClearField(field)
    code, details = refusal(lambda: bad.exchange(chunk=chunk))
    assert (code, details.partition(":")[0]) == (grpc.StatusCode.INVALID_ARGUMENT, field)
    assert run.metrics()[f"pronk_learner_refusals_total:{field}"] == 1
    good.join()
    assert good.exchange(chunk=good.chunk(1)).acknowledged == 1


def test_an_actor_with_other_spaces_is_refused(stub):
    ScriptedActor(stub).join()
    code, details = refusal(ScriptedActor(stub, make_config("Pendulum-v1")).join)
    assert code == grpc.StatusCode.FAILED_PRECONDITION
    assert "has shape (3,) instead of (1,)" in details


def test_another_protocol_or_incarnation_is_refused(stub):
    code, details = refusal(lambda: next(stub.Register(pb.RegisterRequest(protocol_version=1))))
    assert (code, details[:16]) == (grpc.StatusCode.FAILED_PRECONDITION, "protocol_version")
    actor = ScriptedActor(stub)
    actor.identity.incarnation += 1
    assert refusal(actor.join)[0] == grpc.StatusCode.NOT_FOUND


def test_a_chunk_of_another_run_is_refused(stub):
    actor = ScriptedActor(stub)
    actor.join()
    chunk = actor.chunk(1)
    chunk.version.run = "another"
    assert refusal(lambda: actor.exchange(chunk=chunk))[1].startswith("version: ")


def test_bytes_that_are_no_message_are_refused_and_counted(run, stub):
    actor = ScriptedActor(stub)
    join = pb.Join(identity=actor.identity, spaces=encode_spaces(actor.pipeline.spaces))
    requests = SimpleQueue()
    for request in (pb.StreamChunksRequest(join=join).SerializeToString(), b"\xff\xff\xff"):
        requests.put(request)
    with open_channel(run.learner_address, PLAIN) as channel:
        call = channel.stream_stream("/pronk.v1.LearnerService/StreamChunks")
        code, details = refusal(lambda: list(call(iter(requests.get, None), timeout=60)))
    assert (code, details[:6]) == (grpc.StatusCode.INVALID_ARGUMENT, "chunk:")
    assert run.metrics()["pronk_learner_refusals_total:chunk"] == 1


def test_hundreds_of_silent_calls_and_a_frozen_actor_hold_up_no_live_one_nor_health(run, stub):
    live = ScriptedActor(stub)
    live.join()
    spaces, frozen = encode_spaces(live.pipeline.spaces), []
    for _ in range(200):
        registering, requests = (
            stub.Register(pb.RegisterRequest(protocol_version=PROTOCOL_VERSION)),
            SimpleQueue(),
        )
        frozen.append(registering)
        identity = next(registering).identity
        if len(frozen) == 1:
            requests.put(pb.StreamChunksRequest(join=pb.Join(identity=identity, spaces=spaces)))
        frozen.append(stub.StreamChunks(iter(requests.get, None)))
    with open_channel(run.learner_address, PLAIN) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.SERVING
    assert [live.exchange(chunk=live.chunk(n)).acknowledged for n in (1, 2, 3)] == [1, 2, 3]


def test_an_actors_error_text_cannot_move_a_cursor_or_forge_a_line(run, stub):
    failure = pb.Failure(host="a\nb", cause="[red]\x1b[2J%s\r\nERROR x", traceback="1\n\x072")
    stub.ReportFailure(pb.ReportFailureRequest(failure=failure))
    shown = run.status().actor_failure
    assert (shown.host, shown.cause) == ("a b", "[red]\\x1b[2J%s ERROR x")
    assert shown.traceback == "1\n\\x072"
