"""Trains while actors come and go, and checks that what the services hold stays flat.

One actor stays, and two others are replaced in turn. The last two thirds of
the time are cut into eight parts, whose medians must all be within 5% of each other.

python -m tests.faults.soak --minutes 30
"""

import argparse
import random
import signal
import statistics
import tempfile
import time
from collections import defaultdict, deque
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil

from pronk.config.loading import load_config, parse_overrides
from tests.support.processes import Processes, wait_for


def soak(processes, is_over, pause, changes=()):
    """Returns the samples of each service's each measure, one for each actor that was replaced."""
    overrides = {"stop": {"return_mean": None, "steps": None}, "checkpoint.every_seconds": 10}
    config, chance = (
        load_config("cartpole", {**overrides, "algo.max_lag": 4, **parse_overrides(changes)}),
        random.Random(1),
    )
    watched = {"learner": processes.learner(config), "weights": processes.weights()}
    watched["actor"] = processes.actor()
    passing, samples = deque([processes.actor(), processes.actor()]), defaultdict(list)
    while not is_over(samples):
        wait_for(lambda: processes.status().actors == 3)
        processes.wait_for_batches(10)
        time.sleep(pause)
        for name, service in watched.items():
            process = psutil.Process(service.pid)
            samples[name, "memory, MB"].append(process.memory_info().rss / 1e6)
            samples[name, "threads"].append(process.num_threads())
            samples[name, "threads, less gRPC's pool"].append(_own_threads(process))
            samples[name, "file descriptors"].append(process.num_fds())
            samples[name, "metric series"].append(len(service.scrape()))
        leaving = passing.popleft()
        leaving.send_signal(chance.choice([signal.SIGKILL, signal.SIGTERM]))
        leaving.wait(60)
        wait_for(lambda: processes.status().actors == 2)
        passing.append(processes.actor())
    return samples


def _own_threads(process):
    """gRPC's pool takes on a thread whenever all that it has are kept waiting for a core."""
    names = []
    for path in Path(f"/proc/{process.pid}/task").glob("*/comm"):
        with suppress(OSError):
            names.append(path.read_text())
    return sum(name != "event_engine\n" for name in names)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pause", type=float, default=2, help="seconds before each replacement")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    args = parser.parse_args()
    seconds, start, times = 60 * args.minutes, time.monotonic(), []

    def is_over(_):
        times.append(time.monotonic() - start)
        return times[-1] > seconds

    with tempfile.TemporaryDirectory() as folder, closing(Processes(Path(folder))) as processes:
        samples = soak(processes, is_over, args.pause, args.overrides)
        steps, processes.shows_logs = processes.status().metrics["env_steps"], False

    print(f"{len(times) - 1} actors were replaced, in {steps:,.0f} steps")
    print("| service | measure | median of each part |\n|---|---|---|")
    is_flat, is_late = True, np.array(times[:-1]) >= seconds / 3
    for (service, measure), values in samples.items():
        medians = [statistics.median(x) for x in np.array_split(np.array(values)[is_late], 8)]
        is_flat &= max(medians) <= 1.05 * min(medians)
        print(f"| {service} | {measure} | {', '.join(f'{x:.4g}' for x in medians)} |")
    raise SystemExit(not is_flat)


if __name__ == "__main__":
    main()
