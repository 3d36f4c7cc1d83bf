"""Times one run with and without a slow link between its actors and its servers, in turns.

python -m benchmarks.network atari --actors 2 --cut-seconds 60

The learner and the weight store are on one side, and reach each other without delay. After a cut,
it exits with an error unless the same actors go on and every chunk has arrived exactly once.
"""

import argparse
import asyncio
import math
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from statistics import median
from typing import Any

from benchmarks.network.link import Link
from pronk.analysis.status import fetch_status
from pronk.config.loading import format_config, load_config, parse_overrides
from pronk.launch.local.network import Ports
from pronk.launch.processes import ProcessGroup
from pronk.runtime.address import Address
from pronk.runtime.security import Security

_SETTLING_SECONDS = 3
_ENDLESS = {"stop.return_mean": None, "stop.steps": None, "metrics.every_seconds": 0.25}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", help="a preset or a file")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--actors", type=int, default=2)
    parser.add_argument("--delay-ms", type=float, default=50, help="in each direction")
    parser.add_argument("--mbits", type=float, default=100, help="in each direction")
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cut-seconds", type=float, default=0)
    asyncio.run(_run(parser.parse_args()))


async def _run(args: argparse.Namespace) -> None:
    config = load_config(args.what, _ENDLESS | parse_overrides(args.overrides))
    link, chunks = Link(), defaultdict[str, list[int]](list)

    def note(line: str) -> None:
        if found := re.search(r"chunk (\d+) of actor (\d+)", line):
            chunks[found[2]].append(int(found[1]))

    with (
        tempfile.TemporaryDirectory() as run,
        closing(Ports()) as ports,
        closing(ProcessGroup(os.environ, note)) as group,
    ):
        learner, store, far_learner, far_store = (ports.take() for _ in range(4))
        await link.serve(far_learner, learner)
        await link.serve(far_store, store)
        flags = ["--config=-", f"--run-dir={run}", f"--listen={learner}", f"--weights={far_store}"]
        flags += ["--threads=1", "--log-level=debug"]
        group.start("learner", "pronk_learner", flags, format_config(config).encode())
        group.start("weights", "pronk_weights", [f"--listen={store}"])
        status = partial(_status_once, learner)
        await status(lambda x: x["replicas"])
        link.affects_new_connections = True
        for _ in range(args.actors):
            flags = [f"--learner={far_learner}", "--threads=1"]
            group.start("actor", "pronk_actor", flags).lower_priority()
        await status(lambda x: x["batches"] and len(chunks) == args.actors)

        pairs = []
        for _ in range(args.rounds):
            link.delay_seconds, link.bytes_per_second = 0, math.inf
            direct = await _speed(learner, args.seconds)
            link.delay_seconds, link.bytes_per_second = args.delay_ms / 1000, args.mbits * 1e6 / 8
            pairs.append((direct, await _speed(learner, args.seconds)))
        direct, delayed = map(median, zip(*pairs, strict=True))
        shares = ", ".join(f"{slow / fast:.0%}" for fast, slow in pairs)
        print(f"{direct:,.0f} trained steps/s, and {delayed:,.0f} with the slow link: {shares}")
        if args.cut_seconds:
            await _cut(link, learner, args.cut_seconds, chunks)


async def _cut(link: Link, learner: Address, seconds: float, chunks: dict[str, list[int]]) -> None:
    link.is_up.clear()
    await asyncio.sleep(seconds)
    before, start = {actor: len(got) for actor, got in chunks.items()}, time.monotonic()
    link.is_up.set()
    await _status_once(learner, lambda _: sum(map(len, chunks.values())) > sum(before.values()))
    print(f"Chunks flowed again {time.monotonic() - start:.1f} s after a cut of {seconds:g} s.")
    await _speed(learner, 5)
    dropped = (await _status_once(learner))["metrics"]["dropped_steps"]
    are_whole = all(got == [*range(1, len(got) + 1)] for got in chunks.values())
    go_on = all(len(got) > before.get(actor, math.inf) + 1 for actor, got in chunks.items())
    if dropped or not (are_whole and go_on):
        sys.exit(f"{dropped:g} steps dropped; no chunk missing: {are_whole}; same actors: {go_on}")
    print(f"All {sum(map(len, chunks.values())):,} chunks arrived once, and no step was dropped.")


async def _speed(learner: Address, seconds: float) -> float:
    await asyncio.sleep(_SETTLING_SECONDS)
    first = (await _status_once(learner))["metrics"]
    await asyncio.sleep(seconds)
    last = (await _status_once(learner))["metrics"]
    steps, took = (last[key] - first[key] for key in ("trained_steps", "seconds"))
    return float(steps / took)


async def _status_once(learner: Address, condition: Callable[[Any], object] = bool) -> Any:
    """Returns the learner's status once it meets the condition."""
    async with asyncio.timeout(120):
        while not condition(
            found := await asyncio.to_thread(fetch_status, learner, Security(), 60)
        ):
            await asyncio.sleep(0.1)
    return found


if __name__ == "__main__":
    main()
