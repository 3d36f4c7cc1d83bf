"""The steps that an LSTM needs with 128 real actor loops, and with 2, on a slow environment.

Both have the same config, whose bound on lag lets all 128 work at once. To save memory, the loops
are threads of a few processes, each with its own connections, network and environments.

python -m benchmarks.crowd
"""

import argparse
import math
import os
import subprocess
import sys
import threading
import time
import traceback
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median

from benchmarks.services import serving
from pronk.config.loading import load_config, parse_overrides
from pronk.config.run import Config
from pronk.errors import RunError
from pronk.host.resources import limit_threads
from pronk.runtime.address import Address
from pronk.runtime.security import Security

PROCESSES = 8


def steps_to_goal(config: Config, actors: int) -> tuple[float, str]:
    """Returns the steps to the goal, infinite if it was missed, and the table row's cells."""
    count, acting = min(actors, PROCESSES), []
    with serving(config) as servers, ExitStack() as stack:
        for loops in (len(range(i, actors, count)) for i in range(count)):
            command = [sys.executable, "-m", "benchmarks.crowd", "--act"]
            acting.append(subprocess.Popen([*command, str(servers.learner_address), str(loops)]))
            stack.callback(acting[-1].wait)
            stack.callback(acting[-1].kill)
        while (status := servers.learner.process.poll()) is None:
            if any(process.poll() for process in acting):
                raise RunError("an actor loop failed")
            time.sleep(0.2)
        if status:
            raise servers.learner.error()
        lines, result = servers.directory.read_lines("metrics"), servers.directory.result() or {}
    lag = fmean(x["policy_lag_mean"] for x in lines if x["policy_lag_mean"] is not None)
    joined = next((f"{x['env_steps']:,}" for x in lines if x["actors"] == actors), "never")
    steps, stopped_by = result["env_steps"], result["stopped_by"]
    cells = f"{steps:,} | {stopped_by} | {joined} | {result['dropped_steps']:,} | {lag:.1f}"
    return steps if stopped_by == "return_mean" else math.inf, cells


def _act(learner: Address, loops: int) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    limit_threads(1)
    from pronk_actor.loop import act

    def loop() -> None:
        try:
            act(learner, Security(), 1, stay=False)
        except Exception:
            traceback.print_exc()
            os._exit(1)

    for _ in range(loops):
        threading.Thread(target=loop).start()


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
    print("| actors | seed | steps | stopped by | all had joined by step | dropped | mean lag |")
    print("|---" * 7 + "|")
    medians = []
    for actors in args.actors:
        each = []
        for seed in args.seeds:
            steps, cells = steps_to_goal(load_config(source, {**changes, "seed": seed}), actors)
            print(f"| {actors} | {seed} | {cells} |", flush=True)
            each.append(steps)
        medians.append(median(each))
    print(f"\nThe last median is {medians[-1] / medians[0]:.2f} times the first.")


if __name__ == "__main__":
    main()
