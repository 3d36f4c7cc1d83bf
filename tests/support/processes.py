"""The installed programs, as real processes."""

import json
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import grpc
from prometheus_client.parser import text_string_to_metric_families

from pronk.config.loading import format_config
from pronk.launch.local.network import Ports
from pronk.runtime.rpc import open_channel
from pronk.runtime.security import Security
from pronk.v1.learner_service_pb2 import GetStatusRequest
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub

BIN = Path(sys.executable).parent
PLAIN = Security()


def pronk(*arguments, **options):
    command = [BIN / "pronk", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=500, **options)


def wait_for(condition, seconds=90, pause=0.05):
    """The limit is only there to end a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return result


def read_lines(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]


def scrape(address):
    """Each sample by its name, with its one label's value after a colon."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}/metrics", timeout=10) as response:
        families = text_string_to_metric_families(response.read().decode())
    samples = [sample for family in families for sample in family.samples]
    return {":".join([s.name, *s.labels.values()]): s.value for s in samples}


class Processes:
    """Starts the services of one run, in any order, and ends all that it has started."""

    def __init__(self, folder):
        self.folder, self.run_dir = folder, folder / "run"
        self.ports = Ports()
        self.learner_address, self.weights_address = self.ports.take(), self.ports.take()
        self.started, self.shows_logs = [], True

    def start(self, program, *arguments, **options):
        log = self.folder / f"{len(self.started)}-{program}.log"
        with log.open("w") as output:
            options = {"stdout": output, "stderr": output, **options}
            process = subprocess.Popen([BIN / program, *map(str, arguments)], **options)
        process.output = log.read_text
        self.started.append(process)
        return process

    def service(self, kind, *arguments, **options):
        metrics = self.ports.take()
        process = self.start(f"pronk-{kind}", *arguments, "--metrics", metrics, **options)
        process.scrape = lambda: scrape(metrics)
        return process

    def weights(self, *flags):
        return self.service("weights", "--listen", self.weights_address, *flags)

    def actor(self, *flags):
        return self.service("actor", "--learner", self.learner_address, "--threads=1", *flags)

    def learner(self, config, *flags, **options):
        path = self.folder / "given.yaml"
        path.write_text(format_config(config))
        return self.service(
            "learner", "--config", path, "--run-dir", self.run_dir, "--threads=1",
            "--listen", self.learner_address, "--weights", self.weights_address, *flags,
            **options,
        )  # fmt: skip

    def status(self):
        with open_channel(self.learner_address, PLAIN) as channel:
            stub = LearnerServiceStub(channel)
            return stub.GetStatus(GetStatusRequest(), timeout=60, wait_for_ready=True)

    def live_status(self):
        """Also of a learner that goes down in the middle of the call."""
        while True:
            with suppress(grpc.RpcError):
                return self.status()

    def wait_for_batches(self, more=5):
        target = self.status().version.batches + more
        wait_for(lambda: self.status().version.batches >= target)

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
            if self.shows_logs:
                print(f"--- {process.args}\n{process.output()[-3000:]}")
        self.ports.close()


def refusal(call):
    """The status code and details that `call` fails with."""
    try:
        call()
    except grpc.RpcError as error:
        return error.code(), error.details()
    raise AssertionError("the call was accepted")
