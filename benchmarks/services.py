"""A real learner and weight store, for benchmarks that bring their own actors."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from pronk.config.loading import format_config
from pronk.config.run import Config
from pronk.launch.local.network import Ports
from pronk.launch.processes import ProcessGroup, Service
from pronk.runs.directory import RunDirectory
from pronk.runtime.address import Address


class Servers(NamedTuple):
    directory: RunDirectory
    learner: Service
    store: Service
    learner_address: Address
    store_address: Address
    learner_metrics: Address


@contextmanager
def serving(config: Config) -> Iterator[Servers]:
    """Runs a learner and a weight store on loopback during the block."""
    environment = {**os.environ, "PRONK_LOG_LEVEL": "warning"}
    with (
        tempfile.TemporaryDirectory() as run,
        closing(Ports()) as ports,
        closing(ProcessGroup(environment, lambda line: print(line, file=sys.stderr))) as group,
    ):
        at, store_at, metrics_at = ports.take(), ports.take(), ports.take()
        flags = ["--config=-", f"--run-dir={run}", f"--listen={at}", f"--weights={store_at}"]
        flags += ["--threads=1", f"--metrics={metrics_at}"]
        learner = group.start("learner", "pronk_learner", flags, format_config(config).encode())
        store = group.start("weights", "pronk_weights", [f"--listen={store_at}"])
        yield Servers(RunDirectory(run), learner, store, at, store_at, metrics_at)
