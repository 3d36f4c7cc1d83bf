"""A run whose services reach one another by IPv6, as pods do in an IPv6-only cluster."""

import socket

import pytest

from pronk.runtime.address import Address
from tests.support.pipeline import make_config
from tests.support.processes import scrape

pytestmark = pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")


def test_the_images_wildcard_addresses_serve_ipv6(processes):
    learner, store, metrics = (processes.ports.take("::").port for _ in range(3))
    processes.learner_address, processes.weights_address = (
        Address("::1", learner),
        Address("::1", store),
    )
    processes.start(
        "pronk-weights", f"--listen=0.0.0.0:{store}", f"--metrics=0.0.0.0:{metrics}", "--insecure"
    )
    processes.learner(make_config())
    processes.actor()
    processes.wait_for_batches()
    for host in "::1", "127.0.0.1":
        assert scrape(Address(host, metrics))["pronk_weights_fetches_total"] > 0
