"""A new learner on object storage waits for the previous one."""

import threading
import time

import pytest

from pronk.runs import heartbeat
from pronk.runs.storage import open_storage

FILE = "incarnations/heartbeat"


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "_PERIOD_SECONDS", 0.05)
    monkeypatch.setattr(heartbeat, "_SILENT_SECONDS", 1.0)
    return f"memory://{tmp_path.name}"


def test_it_sees_a_last_checkpoint_that_takes_long(url):
    is_training = threading.Event()

    def previous():
        with (storage := open_storage(url)).exclusive(60):
            is_training.set()
            time.sleep(1.5)
            storage.write("last", b"saved")

    thread = threading.Thread(target=previous)
    thread.start()
    is_training.wait()
    time.sleep(0.1)
    with (storage := open_storage(url)).exclusive(60):
        assert storage.read("last") == b"saved"
    thread.join()
    assert storage.read(FILE) is None


def test_it_takes_over_from_one_that_was_killed(url):
    (storage := open_storage(url)).write(FILE, b"old")
    with storage.exclusive(10**6):
        time.sleep(0.2)
        assert storage.read(FILE) != b"old"
