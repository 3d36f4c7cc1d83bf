"""The program that trains one member of a sweep. Its input is a JSON object of its arguments."""

import json
import os
import sys

import pronk
from pronk.host.resources import limit_threads
from pronk.runtime.program import exit_on_first_signal, run_service


def train_member() -> None:
    exit_on_first_signal()
    order = json.loads(sys.stdin.buffer.read())
    cpus, remote = order.pop("cpus"), order.pop("remote")
    if remote:
        from pronk.launch.sweeps.on_cluster import Remote

        Remote.from_json(remote).train(**order)
        return
    if cpus:  # The run fits its actors and threads to these.
        os.sched_setaffinity(0, cpus)
    limit_threads(1)
    pronk.train(**order, quiet=True)


if __name__ == "__main__":
    run_service("pronk-member", train_member)
