"""Trained steps per second on the `atari` preset, against what the cores could do at best.

The limit is every core doing nothing but stepping, inference and one training pass, in plain torch.

python -m benchmarks.throughput
"""

import argparse
import tempfile
import time
from collections.abc import Callable

import numpy as np
import torch
from ale_py.vector_env import AtariVectorEnv
from torch import nn

import pronk
from pronk.cores import usable_cores
from pronk.runs.directory import RunDirectory

WARM_UP_SECONDS = 10


def bare_limit() -> float:
    """In steps per second."""
    torch.set_num_threads(1)
    layers: list[nn.Module] = []
    for convolution in ((4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
        layers += [nn.Conv2d(*convolution), nn.ReLU(inplace=True)]
    layers += [nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(inplace=True), nn.Linear(512, 7)]
    network = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    stacks = torch.randint(256, (256, 84, 84, 4), dtype=torch.uint8).movedim(3, 1)
    games = AtariVectorEnv("pong", 16, num_threads=1)
    games.reset(seed=0)

    def infer() -> None:
        with torch.inference_mode():
            network(stacks[:16].float().div_(255))

    seconds_per_step = (
        _cpu_seconds(lambda: games.step(np.random.randint(6, size=16))) / 16
        + _cpu_seconds(infer) / 16
        + _cpu_seconds(lambda: network(stacks.float().div_(255)).sum().backward()) / 256
    )
    return usable_cores() / seconds_per_step


def _cpu_seconds(work: Callable[[], object]) -> float:
    work()
    calls, start = 0, time.process_time()
    while (spent := time.process_time() - start) < 1.5:
        work()
        calls += 1
    return spent / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="to time, after a warm-up")
    seconds = parser.parse_args().seconds

    before = bare_limit()
    with tempfile.TemporaryDirectory() as run:
        overrides = {"stop.seconds": WARM_UP_SECONDS + seconds, "learner.device": "cpu"}
        pronk.train("atari", overrides, run, quiet=True)
        logged = RunDirectory(run).read_lines("metrics")
    limit = (before + bare_limit()) / 2

    lines = [x for x in logged if x["seconds"] >= WARM_UP_SECONDS]
    first, last = lines[0], lines[-1]
    speed = (last["trained_steps"] - first["trained_steps"]) / (last["seconds"] - first["seconds"])
    wire = max(line["wire_bytes_per_step"] or 0 for line in lines)
    print(f"{speed:.0f} trained steps/s: {speed / limit:.0%} of the limit, {limit:.0f}")
    print(f"at most {wire:.0f} bytes a step on the wire")


if __name__ == "__main__":
    main()
