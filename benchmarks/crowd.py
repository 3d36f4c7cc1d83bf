"""The steps that an LSTM needs with 128 real actor loops, and with 2, on a slow environment.

Both have the same config, whose bound on lag lets all 128 work at once. To save memory, the loops
are threads of a few processes, each with its own connections, network and environments.

python -m benchmarks.crowd
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median

from benchmarks.services import serving
from pronk.config.loading import load_config, parse_overrides
from pronk.config.run import Config
from pronk.cores import limit_threads
from pronk.service.address import Address
from pronk.service.security import Security

PROCESSES = 8


def steps_to_goal(config: Config, actors: int) -> tuple[int, str]:
    """Also returns the rest of its row."""
    processes = min(actors, PROCESSES)
    with serving(config) as servers, ExitStack() as stack:
        for loops in (len(range(i, actors, processes)) for i in range(processes)):
            command = [sys.executable, "-m", "benchmarks.crowd", "--act"]
            process = subprocess.Popen([*command, str(servers.learner_address), str(loops)])
            stack.callback(process.wait)
            stack.callback(process.kill)
        if servers.learner.process.wait():
            raise servers.learner.error()
        *lines, last = servers.directory.read_lines("metrics")
        result = servers.directory.result() or {}
    lag = fmean(x["policy_lag_mean"] for x in [*lines, last] if x["policy_lag_mean"] is not None)
    most = max(x["actors"] for x in [*lines, last])
    return last["env_steps"], f"{result['stopped_by']} | {most} | {lag:.1f}"


def _act(learner: Address, loops: int) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    limit_threads(1)
    from pronk_actor.loop import act

    with ThreadPoolExecutor(loops) as pool:
        list(pool.map(lambda _: act(learner, Security(), 1, stay=False), range(loops)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--actors", nargs="+", type=int, default=[2, 128])
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13])
    parser.add_argument("--act", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.act:
        _act(Address.parse(args.act[0]), int(args.act[1]))
        return

    source, changes = str(Path(__file__).with_suffix(".yaml")), parse_overrides(args.overrides)
    print("| actors | seed | steps | stopped by | most actors at once | mean lag |")
    print("|---" * 6 + "|")
    medians = []
    for actors in args.actors:
        each = []
        for seed in args.seeds:
            steps, rest = steps_to_goal(load_config(source, {**changes, "seed": seed}), actors)
            print(f"| {actors} | {seed} | {steps:,} | {rest} |", flush=True)
            each.append(steps)
        medians.append(median(each))
    print(f"\nThe last median is {medians[-1] / medians[0]:.2f} times the first.")


if __name__ == "__main__":
    main()
