"""Steps per second of two ranks on a CPU each, against one rank on one CPU.

Each rank trains the `atari` preset's Nature network on 512 recorded steps of Pong. Two lone
ranks, side by side, show what the machine's two CPUs can do when nothing is exchanged.

python -m benchmarks.ranks
"""

import argparse
import os
import statistics
import sys
import time
from subprocess import PIPE, Popen
from typing import IO, cast

import torch

from benchmarks.recording import record
from pronk.config.loading import load_config
from pronk.data.batch import Batch, Share
from pronk.data.chunk import Chunk
from pronk.host.allocator import reuse_freed_memory
from pronk.models.actor_critic import ActorCritic
from pronk.runtime.address import LOOPBACK, Address
from pronk.wire.chunks import ChunkDecoder
from pronk_learner.ranks import rendezvous
from pronk_learner.training.trainer import Trainer

CPU = torch.device("cpu")
STEPS = 512


def _work(rank: int, ranks: int, updates: int) -> None:
    """Prints the leader's address, then that it is ready, and then its speed."""
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    reuse_freed_memory()
    config = load_config("atari", {"algo.batch_steps": STEPS * ranks})
    envs, (spaces, messages) = config.actors.envs_per_actor, record(config, 1)
    chunk, _ = ChunkDecoder(config, spaces, ActorCritic(config.model, spaces))(messages[0])
    batch = Batch.from_chunk(Chunk.joined([chunk]), spaces, CPU)
    if ranks > 1:
        batch = batch._replace(share=Share(rank * envs + torch.arange(envs), ranks * envs))
        if rank:
            rendezvous.follow(Address.parse(input()), LOOPBACK, rank, ranks, CPU)
        else:
            rendezvous.lead(LOOPBACK, ranks, CPU, print)
    trainer = Trainer(config, spaces, CPU, None)
    trainer.train(batch, 0, 0)
    input("ready\n")
    began = time.perf_counter()
    for number in range(updates):
        trainer.train(batch, number, 0)
    print(updates * STEPS / (time.perf_counter() - began))


def measure(processes: int, ranks: int, updates: int) -> float:
    """Steps per second, over all the processes."""
    command = [sys.executable, "-um", "benchmarks.ranks", f"--updates={updates}", "--work"]
    workers = [
        Popen([*command, str(rank), str(ranks)], stdin=PIPE, stdout=PIPE, text=True, bufsize=1)
        for rank in range(processes)
    ]
    readers = [cast(IO[str], worker.stdout).readline for worker in workers]
    writers = [cast(IO[str], worker.stdin).write for worker in workers]
    if ranks > 1:
        writers[1](readers[0]())
    for write, line in zip(writers, [ready() for ready in readers], strict=True):
        write(line)
    return sum(float(worker.communicate()[0]) for worker in workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--updates", type=int, default=15)
    parser.add_argument("--work", type=int, nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        _work(args.work[0], args.work[1], args.updates)
        return

    print("| one rank | two ranks | ratio | two lone ranks |\n|---|---|---|---|")
    ratios = []
    for _ in range(args.rounds):
        one, two, lone = (measure(*sizes, args.updates) for sizes in ((1, 1), (2, 2), (2, 1)))
        ratios.append(two / one)
        print(f"| {one:,.0f} | {two:,.0f} | {two / one:.2f} | {lone:,.0f} |", flush=True)
    print(f"\nMedian ratio: {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
