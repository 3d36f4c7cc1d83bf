"""A signal's handler runs in the middle of whatever the learner's loop is doing."""

import signal
import threading
import time

import pytest

from pronk_learner.ingest.followers import BatchSharder, RankGroup
from pronk_learner.state import clock
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.prefetcher import BatchPrefetcher
from tests.support.pipeline import Pipeline, make_config

pytestmark = pytest.mark.timeout(60)


@pytest.fixture
def handle():
    before = signal.getsignal(signal.SIGUSR1)
    yield lambda handler: signal.signal(signal.SIGUSR1, lambda *_: handler())
    signal.signal(signal.SIGUSR1, before)


def test_a_wait_for_data_ends_even_if_a_handler_outlasts_it(handle):
    pipeline, supervisor = Pipeline(make_config()), Supervisor()
    shards = BatchSharder(RankGroup(1, supervisor), 0).leader_shards
    prefetcher = BatchPrefetcher(shards, pipeline.config, pipeline.trainer, supervisor)
    handled = []
    handle(lambda: handled.append(time.sleep(0.1)))
    threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
    while not handled:
        assert prefetcher.next_batch() is None


def test_a_stop_signal_may_come_while_the_clock_is_being_read(handle, monkeypatch):
    supervisor, monotonic = Supervisor(), time.monotonic

    def interrupted():
        monkeypatch.setattr(time, "monotonic", monotonic)
        signal.raise_signal(signal.SIGUSR1)
        return monotonic()

    handle(lambda: supervisor.interrupt(signal.SIGTERM))
    monkeypatch.setattr(time, "monotonic", interrupted)
    clock.now()
    assert supervisor.interrupted()
