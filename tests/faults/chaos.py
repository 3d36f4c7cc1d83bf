"""Seeded faults during one run of CartPole that learns slowly.

python -m tests.faults.chaos --faults 100 --seed 1
python -m tests.faults.chaos --faults 1000 --at-once 4 --seed 2
"""

import argparse
import random
import re
import signal
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from pronk.config.loading import load_config
from pronk.runs.directory import RunDirectory
from tests.faults.proxy import Proxy
from tests.support.processes import Processes, wait_for

ACTORS = ("actor 1", "actor 2")
MOST_IN_A_CROWD = 8
CUTS = {
    "cut": {"client", "server"},
    "silent cut": set(),
    "half-open at the client": {"server"},
    "half-open at the server": {"client"},
}
FAULTS = [
    *((x, s) for x in ("SIGKILL", "SIGTERM", "SIGSTOP") for s in ("actor", "weights", "learner")),
    *(("SIGKILL, twice", service) for service in ("actor", "learner")),
    ("slow steps", "actor"),
    ("slow reset", "actor"),
    ("actors come and go", "crowd"),
    *((cut, link) for cut in CUTS for link in ("weights", "learner")),
]


class Outcome(NamedTuple):
    fault: str
    target: str
    seconds_to_flow: float
    seconds_to_exit: float | None


class Chaos:
    """Actors reach both servers through proxies, and so does the learner the store."""

    def __init__(self, folder, seed, lr):
        self.random, self.processes = random.Random(seed), Processes(folder)
        self.config = load_config(
            "cartpole",
            {
                "seed": seed,
                "algo": {"lr": lr, "max_lag": 2},
                "env.wrappers": [{"name": "tests.faults.pacing:Paced", "seconds": 0.002}],
                "stop": {"return_mean": None, "steps": None},
                "checkpoint.every_seconds": 1,
                "metrics.every_seconds": 0.2,
            },
        )
        self.fronts = {name: self.processes.ports.take() for name in ("learner", "weights")}
        self.proxies = {
            name: Proxy(front, getattr(self.processes, f"{name}_address"))
            for name, front in self.fronts.items()
        }
        self.running, self.lives, self.starting = {}, [], threading.Lock()
        self.crowd = []
        for name in self.random.sample(["learner", "weights", *ACTORS], 4):
            self.start(name)

    def start(self, name, *flags):
        with self.starting:
            self.running[name] = self.launch(name, flags)

    def launch(self, name, flags):
        if name == "learner":
            flags = f"--weights={self.fronts['weights']}", "--log-level=debug", *flags
            checkpoints = RunDirectory(self.processes.run_dir).checkpoints
            saved = checkpoints.load().progress.env_steps if checkpoints.names() else 0
            process = self.processes.learner(self.config, *flags)
            self.lives.append((process, saved))
        elif name == "weights":
            process = self.processes.weights()
        else:
            process = self.processes.actor(f"--learner={self.fronts['learner']}")
        return process

    def inflict(self, faults):
        """Takes (fault, target, seconds) for different processes, and lets them all happen at once.

        Then it waits until training flows.
        """
        actors = self.random.sample(ACTORS, len(ACTORS))
        names = [actors.pop() if target == "actor" else target for _, target, _ in faults]
        with ThreadPoolExecutor(len(faults)) as pool:
            exits = list(pool.map(lambda x, name: self.strike(x[0], name, x[2]), faults, names))
        flow = self.wait_for_flow()
        return [Outcome(*x[:2], flow, seconds) for x, seconds in zip(faults, exits, strict=True)]

    def strike(self, fault, name, seconds):
        """Returns how long the process took to exit, if the fault ends it."""
        if name == "crowd":
            return self.send_crowd(seconds)
        process, seconds_to_exit = self.running[name], None
        if fault in CUTS:
            self.proxies[name].cut(CUTS[fault])
            time.sleep(seconds)
            self.proxies[name].heal()
        elif fault == "SIGSTOP":
            process.send_signal(signal.SIGSTOP)
            time.sleep(seconds)
            process.send_signal(signal.SIGCONT)
        elif fault == "slow steps":
            process.send_signal(signal.SIGUSR1)
            time.sleep(seconds + 0.2)  # Two signals that come together count as one.
            process.send_signal(signal.SIGUSR1)
        elif fault == "slow reset":
            process.send_signal(signal.SIGUSR2)
        else:
            seconds_to_exit = self.end(name, signal.Signals[fault[:7]])
            time.sleep(seconds)
            self.start(name)
            if fault.endswith("twice"):  # Somewhere in its start, or soon after.
                time.sleep(self.random.uniform(0, 4))
                self.end(name, signal.SIGKILL)
                self.start(name)
        return seconds_to_exit

    def send_crowd(self, seconds):
        """Kills or stops the last crowd, most of which has joined by now, and starts another."""
        for process in self.crowd:
            assert process.poll() is None
            process.send_signal(self.random.choice([signal.SIGKILL, signal.SIGTERM]))
        for process in self.crowd:
            process.wait(90)
        time.sleep(seconds)
        with self.starting:
            count = self.random.choice([0, self.random.randint(3, MOST_IN_A_CROWD)])
            self.crowd = [self.launch("actor", ()) for _ in range(count)]

    def end(self, name, number):
        process, start = self.running[name], time.monotonic()
        process.send_signal(number)
        assert process.wait(90) == (-number if number == signal.SIGKILL else 128 + number)
        seconds = time.monotonic() - start
        if name == "learner" and number == signal.SIGTERM:
            directory = RunDirectory(self.processes.run_dir)
            made = directory.read_lines("metrics")[-1]["updates"]
            assert directory.checkpoints.load().progress.updates == made
        return seconds

    def wait_for_flow(self):
        """Until more batches are trained than any queue holds, and every actor has made chunks."""
        start = time.monotonic()

        def steps(name):
            assert all(process.poll() is None for process in self.running.values())
            try:
                return self.running[name].scrape()["pronk_actor_env_steps_total"]
            except OSError:
                return 0

        wanted = {name: steps(name) + 2 * self.config.algo.batch_steps for name in ACTORS}
        self.processes.wait_for_batches(self.config.algo.max_lag + 3)
        wait_for(lambda: all(steps(name) >= wanted[name] for name in ACTORS))
        return time.monotonic() - start

    def best_return(self):
        lines = RunDirectory(self.processes.run_dir).read_lines("metrics")
        return max(line["return_mean"] or 0 for line in lines if not line.get("abandoned"))

    def finish(self, goal):
        """Gives the run its goal, and returns its result."""
        self.end("learner", signal.SIGTERM)
        steps = RunDirectory(self.processes.run_dir).checkpoints.load().progress.env_steps
        stop = f"--set=stop.return_mean={goal}", f"--set=stop.steps={steps + 5_000_000}"
        self.start("learner", *stop)
        assert self.running["learner"].wait(900) == 0
        return RunDirectory(self.processes.run_dir).result()

    def audit(self):
        """Checks each life's books against its log of chunks, and returns how many there were."""
        lines, total = RunDirectory(self.processes.run_dir).read_lines("metrics"), 0
        most_queued = 2 * (self.config.algo.max_lag + 1) * self.config.algo.batch_steps
        for life, saved in self.lives:
            log, sequences = life.output(), defaultdict(list)
            if not (claimed := re.search(r"this is incarnation (\d+)", log)):
                continue
            number = int(claimed[1])
            chunks = re.findall(r"chunk (\d+) of actor (\d+) has (\d+) steps", log)
            for sequence, actor, _ in chunks:
                sequences[actor].append(int(sequence))
            assert all(x == list(range(1, len(x) + 1)) for x in sequences.values()), number
            sums = set(accumulate((int(steps) for *_, steps in chunks), initial=saved))
            for line in (line for line in lines if line["incarnation"] == number):
                fates = ("trained", "queued", "dropped_stale", "dropped_restart")
                assert line["env_steps"] == sum(line[f"{fate}_steps"] for fate in fates), line
                assert line["env_steps"] in sums, line
                assert line["dropped_stale_steps"] == 0, line
                assert line["queued_steps"] <= most_queued, line
            total += len(chunks)
        kept = [line["trained_steps"] for line in lines if not line.get("abandoned")]
        assert kept == sorted(kept)
        return total

    def close(self):
        self.processes.close()
        for proxy in self.proxies.values():
            proxy.close()


def in_groups(faults, most):
    """Splits them, in their order as far as possible, into groups with no target to spare."""
    while faults:
        free, group, later = ["learner", "weights", "crowd", *["actor"] * len(ACTORS)], [], []
        for fault in faults:
            if len(group) < most and fault[1] in free:
                free.remove(fault[1])
                group.append(fault)
            else:
                later.append(fault)
        yield group
        faults = later


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=1, help="Above 1, times are not judged.")
    args = parser.parse_args()

    folder, outcomes = Path(tempfile.mkdtemp(prefix="chaos-")), []
    print(f"The logs are in {folder}")
    with closing(Chaos(folder, args.seed, lr=3e-4)) as chaos:
        chaos.processes.shows_logs = False
        chaos.wait_for_flow()
        plan = (FAULTS * args.faults)[: args.faults]
        for group in in_groups(chaos.random.sample(plan, len(plan)), args.at_once):
            # A few outlast the leases and the keep-alive's time-out.
            is_long = chaos.random.random() < 0.1 / args.at_once
            faults = [(*x, 20 if is_long else chaos.random.uniform(0, 2)) for x in group]
            outcomes += chaos.inflict(faults)
            return_mean = chaos.processes.status().metrics.get("return_mean", 0)
            told = "; ".join(f"{fault} of {target} for {s:.1f} s" for fault, target, s in faults)
            flow = f"flowing after {outcomes[-1].seconds_to_flow:.1f} s"
            print(
                f"{len(outcomes)}: {told}; {flow}, with a return of {return_mean:.0f}", flush=True
            )
        print(f"At the last fault, the best return has been {chaos.best_return():.0f}")
        result = chaos.finish(goal=450)
        print(f"Every step is accounted for: {chaos.audit():,} chunks, {len(chaos.lives)} learners")
    print(f"It reached stop.{result['stopped_by']}: {result['return_mean']:.0f}")

    print(
        "| fault | count | seconds until it flows: median | most | limit |\n|---|---|---|---|---|"
    )
    is_good = result["stopped_by"] == "return_mean"
    for fault in dict.fromkeys(fault for fault, _ in FAULTS):
        times = [x.seconds_to_flow for x in outcomes if x.fault == fault] or [0]
        limit = 30 if len(CUTS.get(fault, "both")) < 2 else 10
        is_good &= max(times) <= limit or args.at_once > 1
        median = statistics.median(times)
        print(f"| {fault} | {len(times)} | {median:.1f} | {max(times):.1f} | {limit} |")
    longest = max((x.seconds_to_exit for x in outcomes if x.fault == "SIGTERM"), default=0)
    print(f"The longest exit after SIGTERM took {longest:.1f} s")
    raise SystemExit(not is_good or longest > 20)


if __name__ == "__main__":
    main()
