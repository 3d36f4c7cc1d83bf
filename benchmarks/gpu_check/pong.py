"""Trains Pong to 18 on at most 16 CPUs. The arguments are a run directory and any overrides."""

import os
import sys
import time

import pronk
from pronk.config.loading import parse_overrides
from pronk.errors import PronkError
from pronk.host.resources import usable_cpus
from pronk.runs.summary import summarize

_CPUS = 16
_SETTINGS = ["stop.return_mean=18", "stop.seconds=110", "seed=1"]


def main(run_dir: str, *overrides: str) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:_CPUS])
    start = time.monotonic()
    try:
        settings = parse_overrides([*_SETTINGS, *overrides])
        result = pronk.train("ALE/Pong-v5", settings, run_dir=run_dir)
    except PronkError as error:
        sys.exit(str(error))
    if not result["updates"]:
        sys.exit("the run made no update")
    seconds = time.monotonic() - start
    verdict = "Reached 18" if result["stopped_by"] == "return_mean" else "Did not reach 18"
    print(f"{verdict} in {seconds:.0f} s from launch, on {usable_cpus()} CPUs: {summarize(result)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
