import os
import random
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest

from pronk.runtime.rpc import open_channel
from pronk.v1 import weights_service_pb2 as pb
from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2_grpc import WeightsServiceStub
from pronk.wire.versions import join_blob, split_blob
from tests.support.processes import PLAIN, refusal, wait_for


def version(incarnation, batches, run="a"):
    return Version(run=run, incarnation=incarnation, batches=batches)


class Client:
    def __init__(self, channel, process):
        self.stub, self.process = WeightsServiceStub(channel), process
        self.held()

    def held(self):
        return self.stub.GetVersion(pb.GetVersionRequest(), timeout=60, wait_for_ready=True).version

    def send(self, pieces):
        self.stub.Publish(pb.PublishRequest(piece=piece) for piece in pieces)

    def publish(self, version, blob=b"weights"):
        self.send(split_blob(version, blob))

    def poll(self, oldest, seconds=0):
        responses = self.stub.Poll(pb.PollRequest(oldest=oldest, wait_seconds=seconds))
        return join_blob([response.piece for response in responses])


@pytest.fixture
def store(processes):
    with open_channel(processes.weights_address, PLAIN) as channel:
        yield Client(channel, processes.weights())


def test_waiting_polls_all_get_a_large_blob_as_soon_as_it_is_new_enough(store):
    blob = random.randbytes(9_000_000)
    store.publish(version(1, 1))
    with ThreadPoolExecutor(20) as pool:
        polls = [pool.submit(store.poll, version(1, 3), 60) for _ in range(20)]
        wait_for(lambda: store.process.scrape()["pronk_weights_waiting_polls"] == 20)
        store.publish(version(1, 2))
        store.publish(version(1, 4), blob)
        assert all(poll.result() == blob for poll in polls)
    wait_for(lambda: store.process.scrape()["pronk_weights_sent_bytes_total"] == 20 * len(blob))


def test_versions_go_by_incarnation_first_and_never_back(store):
    store.publish(version(1, 100), b"old incarnation")
    store.publish(version(2, 5), b"new incarnation")
    assert refusal(lambda: store.publish(version(1, 101)))[0] == grpc.StatusCode.FAILED_PRECONDITION
    assert store.poll(version(1, 100)) == b"new incarnation"
    assert store.poll(version(2, 6), seconds=0.05) == b""


def test_a_new_run_takes_the_store_over(store):
    store.publish(version(3, 100))
    assert store.poll(version(1, 0, run="b")) == b""
    store.publish(version(1, 0, run="b"), b"b's")
    assert (store.poll(version(1, 0, run="b")), store.poll(version(1, 0))) == (b"b's", b"")


def test_half_a_blob_replaces_nothing(store):
    store.publish(version(1, 1))
    for pieces in (split_blob(version(1, 2), bytes(3_000_000))[:-1], []):
        assert refusal(lambda p=pieces: store.send(p))[0] == grpc.StatusCode.INVALID_ARGUMENT
    assert store.held() == version(1, 1)


def test_actors_that_leave_in_the_middle_of_a_fetch_are_no_error(processes, store):
    store.publish(version(1, 1), bytes(60_000_000))
    for _ in range(10):
        with open_channel(processes.weights_address, PLAIN) as channel:
            call = WeightsServiceStub(channel).Poll(pb.PollRequest(oldest=version(1, 1)))
            next(call)
    assert store.process.scrape()["pronk_weights_fetches_total"] < 10
    store.process.terminate()
    store.process.wait(60)
    assert "ERROR" not in store.process.output()


def test_it_is_set_by_variables_listens_on_loopback_and_never_loads_torch(processes):
    port = processes.weights_address.port
    process = processes.start("pronk-weights", env={**os.environ, "PRONK_LISTEN": str(port)})
    with open_channel(processes.weights_address, PLAIN) as channel:
        Client(channel, process).publish(version(1, 1))
    watched = psutil.Process(process.pid)
    listening = [c.laddr for c in watched.net_connections() if c.status == "LISTEN"]
    assert [(ip.removeprefix("::ffff:"), p) for ip, p in listening] == [("127.0.0.1", port)]
    assert not [m.path for m in watched.memory_maps() if "torch" in m.path or "numpy" in m.path]


def test_a_port_is_never_shared(processes, store):
    second = processes.weights()
    assert second.wait(60) == 2
    assert f"can't listen on {processes.weights_address}" in second.output()
    store.process.terminate()
    assert store.process.wait(60) == 143
