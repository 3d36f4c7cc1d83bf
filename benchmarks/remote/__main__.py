"""Measures training on clients, and `pronk serve`, beside a bare gRPC server or a local run.

python -m benchmarks.remote --seeds 401 402 403

It needs the `suite` extra.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

import psutil

from benchmarks.peers.report import markdown_row
from benchmarks.remote import load
from benchmarks.suite.runs import CAP_SECONDS, Outcome, count, run_pronk, spread, train
from benchmarks.suite.tasks import ALL
from pronk.host.resources import most_connections
from pronk.launch.local.network import Ports
from pronk.runtime.address import Address

_CLIENTS = 32
_TIMED_SECONDS = 8
_PRONK = "-m", "pronk.cli"
_ECHO = "-m", "benchmarks.remote.echo"


@contextmanager
def _running(*arguments: object) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def rate(folder: Path, address: Address, seeds: Sequence[int]) -> Iterator[str]:
    """Steps in a second with 32 clients of one environment each, while the run trains on them."""
    rates: dict[str, list[float]] = {"echo": [], "training": []}
    for seed in seeds:
        flags = f"seed={seed}", f"--serve={address}", f"--run-dir={folder / f'rate-{seed}'}"
        commands = (*_ECHO, address), (*_PRONK, "train", "remote", *flags)
        for own, command in zip(rates.values(), commands, strict=True):
            with _running(*command):
                own.append(asyncio.run(load.steps_per_second(address, _CLIENTS, _TIMED_SECONDS)))
    for name, own in rates.items():
        yield f"{name}: {median(own):,.0f} steps/s ({min(own):,.0f} to {max(own):,.0f})"


def serve(folder: Path, address: Address, seeds: Sequence[int]) -> Iterator[str]:
    """The latency of `pronk serve` with one client, and its memory with 1,000 and an LSTM."""
    for core in ("none", "lstm"):
        train("CartPole-v1", seeds[0], folder / core, "stop.steps=2048", f"model.core={core}")
    with (
        closing(Ports()) as ports,
        _running(*_ECHO, other := ports.take()),
        _running(*_PRONK, "serve", folder / "none", f"--listen={address}"),
    ):
        echo, own = asyncio.run(load.median_latencies([other, address], 5000))
    yield f"latency: {own * 1e6:.0f} µs, and the echo's {echo * 1e6:.0f}: {own / echo:.2f} times"

    most_connections()
    sizes = []
    with _running(*_PRONK, "serve", folder / "lstm", f"--listen={address}") as server:
        process = psutil.Process(server.pid)
        asyncio.run(
            load.in_rounds(address, 1000, 50, lambda: sizes.append(process.memory_info().rss))
        )
    yield "MB after each 50,000 steps on 1,000 streams: " + ", ".join(
        f"{x / 1e6:.0f}" for x in sizes
    )


def lander(folder: Path, address: Address, seeds: Sequence[int]) -> Iterator[str]:
    """LunarLander to its goal through 32 processes with one environment each, and as it comes."""
    local = [run_pronk("LunarLander", seed, folder / f"local-{seed}") for seed in seeds]
    remote = [_through_clients(folder / f"remote-{seed}", address, seed) for seed in seeds]
    yield "| environments | reached | steps | seconds |\n|---|---|---|---|"
    for name, own in (("in the actors", local), ("in clients", remote)):
        yield markdown_row(
            name, count(own, "reached"), spread(own, "steps"), spread(own, "seconds")
        )


def _through_clients(run: Path, address: Address, seed: int) -> Outcome:
    env_id = ALL["LunarLander"].env_id
    start = time.monotonic()
    with ExitStack() as stack:
        for number in range(_CLIENTS):
            stack.enter_context(
                _running(*_PRONK, "connect", address, env_id, f"--seed={seed}{number:02}")
            )
        train("remote", seed, run, f"--serve={address}", f"stop.seconds={CAP_SECONDS}")
    result = json.loads((run / "result.json").read_text())
    reached = result["stopped_by"] == "return_mean"
    return {"reached": reached, "steps": result["env_steps"], "seconds": time.monotonic() - start}


def layout(folder: Path, address: Address, seeds: Sequence[int]) -> Iterator[str]:
    """Steps in a second with the environments in the actors, and with `actors.clients=2`."""
    yield "| environment | in the actors | in clients |\n|---|---|---|"
    for name, env_id in {"LunarLander": ALL["LunarLander"].env_id, "Pong": "ALE/Pong-v5"}.items():
        speeds = []
        for clients in (0, 2):
            settings = f"actors.clients={clients}", "stop.seconds=12", "stop.return_mean=off"
            result = train(env_id, seeds[0], folder / f"{name}-{clients}", *settings)
            speeds.append(f"{result['env_steps'] / result['seconds']:,.0f}")
        yield markdown_row(name, *speeds)


def main() -> None:
    parts = {x.__name__: x for x in (rate, serve, lander, layout)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--seeds", nargs="+", type=int, required=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Ports()) as ports:
        for name in args.parts:
            print(f"\n## {name}\n\n{parts[name].__doc__}\n")
            for line in parts[name](Path(folder), ports.take(), args.seeds):
                print(line, flush=True)


if __name__ == "__main__":
    main()
