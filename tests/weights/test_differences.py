"""The learner's sender, a real store and the actor's link, with `publish_precision=rounded`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import grpc
import numpy as np
import pytest
import safetensors.numpy

from pronk.runtime.rpc import open_async_channel, open_channel
from pronk.v1 import weights_service_pb2 as pb
from pronk.v1.learner_service_pb2 import Grant
from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2_grpc import WeightsServiceStub
from pronk.wire.versions import MAX_DIFFERENCES, split_blob
from pronk_actor.weights_link import WeightsLink
from pronk_learner.outputs.packing import Packer
from pronk_learner.outputs.publisher import Sender
from tests.support.processes import PLAIN, refusal, wait_for

BLOB_BYTES = 2 * 256 * 256


class Learner:
    """Publishes weights that take a random walk."""

    def __init__(self, address, stack, incarnation=1):
        self.random = np.random.default_rng(incarnation)
        shapes = {"a.weight": (256, 256), "a.bias": (256,), "head.weight": (2, 8)}
        self.weights = {n: self.random.standard_normal(x, np.float32) for n, x in shapes.items()}
        self.version = Version(run="a", incarnation=incarnation)
        self.packer, self.run = Packer("rounded"), stack.enter_context(asyncio.Runner()).run

        async def connect():
            return open_async_channel(address, PLAIN)

        self.channel = self.run(connect())
        stack.callback(lambda: self.run(self.channel.close()))
        self.sender = Sender(WeightsServiceStub(self.channel))

    def train(self, batches=1, sends=True):
        for _ in range(batches):
            self.weights = {
                name: x + 0.004 * self.random.standard_normal(x.shape, np.float32)
                for name, x in self.weights.items()
            }
            self.version = Version(
                run="a", incarnation=self.version.incarnation, batches=self.version.batches + 1
            )
            self.packed = self.packer.pack(self.version, self.weights)
            if sends:
                self.send()

    def send(self):
        def is_sent():
            try:
                self.run(self.sender.send(self.packed))
            except grpc.aio.AioRpcError:
                return False
            return True

        wait_for(is_sent)

    def check(self, blob):
        """Asserts that `blob` has the newest weights, with the large matrix on its grid."""
        step, found = self.packed.grids["a.weight"].step, safetensors.numpy.load(blob)
        rounded = {"a.weight": np.rint(self.weights["a.weight"] / step) * step}
        np.testing.assert_equal(found, self.weights | rounded)


class Actor:
    def __init__(self, address, stack):
        self.loaded = []
        self.link = stack.enter_context(closing(WeightsLink(address, PLAIN, self.loaded.append)))

    def fetch(self, learner):
        """Fetches the newest weights while the learner checks on the store."""
        with ThreadPoolExecutor(1) as pool:
            fetch = pool.submit(wait_for, lambda: self.link.fetch(Grant(oldest=learner.version)))
            wait_for(lambda: learner.send() or fetch.done(), pause=0.002)
        assert fetch.result()[0] == learner.version
        learner.check(self.loaded[-1])


@pytest.fixture
def stack():
    with ExitStack() as made:
        yield made


@pytest.fixture
def parts(processes, stack):
    address = processes.weights_address
    store, learner, actor = processes.weights(), Learner(address, stack), Actor(address, stack)
    learner.train()
    actor.fetch(learner)
    return store, learner, actor


@pytest.fixture
def stub(processes):
    with open_channel(processes.weights_address, PLAIN) as channel:
        yield WeightsServiceStub(channel)


def counts(store, fetches):
    """The store's publishes and bytes sent, once it has counted this many fetches."""
    wait_for(lambda: store.scrape()["pronk_weights_fetches_total"] == fetches)
    return [store.scrape()[f"pronk_weights_{x}_total"] for x in ("publishes", "sent_bytes")]


def test_actors_get_exact_values_from_few_bytes_even_if_they_or_the_store_skip_versions(parts):
    store, learner, actor = parts
    for batches, sends in [(1, True), (3, True), (4, False)] * 5:
        learner.train(batches, sends)
        actor.fetch(learner)
    publishes, sent = counts(store, fetches=16)
    assert publishes == 41
    assert sent < BLOB_BYTES + 40 * BLOB_BYTES / 8


def test_matrices_that_jump_grow_or_have_outliers_stay_exact(processes, parts, stack):
    _, learner, actor = parts
    outlier = np.zeros((256, 256), np.float32)
    outlier[0, 0] = 100.03
    for change in (np.negative, lambda x: 8 * x, lambda x: x / 8, lambda x: x + outlier):
        learner.weights["a.weight"] = change(learner.weights["a.weight"])
        for _ in range(2):
            learner.train()
            actor.fetch(learner)
    Actor(processes.weights_address, stack).fetch(learner)


def test_late_and_slow_actors_get_a_blob(processes, parts, stack):
    store, learner, slow = parts
    learner.train(2)
    Actor(processes.weights_address, stack).fetch(learner)
    assert counts(store, fetches=2)[0] == 3  # The first blob and two differences were enough.
    learner.train(MAX_DIFFERENCES + 1)
    slow.fetch(learner)
    assert counts(store, fetches=3)[0] == 3 + MAX_DIFFERENCES + 1 + 1
    learner.train(MAX_DIFFERENCES + 1, sends=False)
    slow.fetch(learner)


def test_the_store_and_the_learner_may_restart(processes, parts, stack):
    store, learner, actor = parts
    for batches in (0, 1):
        store.kill()
        store.wait()
        store = processes.weights()
        learner.train(batches)
        Actor(processes.weights_address, stack).fetch(learner)
        learner.train()
        actor.fetch(learner)
    resumed = Learner(processes.weights_address, stack, incarnation=2)
    for _ in range(2):
        resumed.train()
        actor.fetch(resumed)


def test_the_store_refuses_a_difference_without_a_proper_base_or_from_an_old_learner(parts, stub):
    def version(batches, incarnation=1):
        return Version(run="a", incarnation=incarnation, batches=batches)

    def send(pieces):
        requests = (pb.PublishDifferenceRequest(piece=piece) for piece in pieces)
        return refusal(lambda: stub.PublishDifference(requests))[0]

    parts[1].train(2)
    for base in (None, version(4), version(5), version(3, incarnation=2)):
        assert send(split_blob(version(4), b"x", base)) == grpc.StatusCode.INVALID_ARGUMENT
    half = split_blob(version(4), bytes(2_000_000), version(3))[:1]
    assert send(half) == grpc.StatusCode.INVALID_ARGUMENT
    assert send(split_blob(version(2), b"x", version(1))) == grpc.StatusCode.FAILED_PRECONDITION
    blob = (pb.PublishRequest(piece=piece) for piece in split_blob(version(4), b"x", version(3)))
    assert refusal(lambda: stub.Publish(blob))[0] == grpc.StatusCode.INVALID_ARGUMENT
    parts[2].fetch(parts[1])
