"""A learner's own speed, with no actors: recorded chunks go through prefetching and updates.

It is timed alone, and then while a thread packs the weights as the publisher does. On a GPU it
also says how much of the time the device runs kernels, from a third, profiled pass.

python -m benchmarks.learner atari algo.batch_steps=4096 learner.compile=true
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import cycle, islice
from queue import Queue

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from benchmarks.recording import record
from pronk.config.loading import load_config, parse_overrides
from pronk.config.run import Config
from pronk.data.chunk import Chunk
from pronk.data.tensors import Readback
from pronk.host.allocator import reuse_freed_memory
from pronk.models.weights import to_arrays
from pronk.v1.version_pb2 import Version
from pronk.wire.chunks import ChunkDecoder
from pronk_learner.outputs.packing import Packer
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.device import choose_device
from pronk_learner.training.prefetcher import BatchPrefetcher, Shard
from pronk_learner.training.trainer import Trainer

WARM_UP_BATCHES = 5
"""Enough for a GPU to choose its kernels and capture its graphs."""
PROFILED_BATCHES = 20


class Packing:
    """Packs weights on a thread, and skips those that come while it is busy."""

    def __init__(self, config: Config) -> None:
        self._packer = Packer(config.learner.publish_precision)
        self._thread = ThreadPoolExecutor(1)
        self._packed: Future[None] | None = None
        self._versions = 0

    def __call__(self, weights: dict[str, Tensor]) -> None:
        readback = Readback(weights)
        if self._packed is None or self._packed.done():
            self._packed = self._thread.submit(self._pack, readback)

    def _pack(self, readback: Readback[dict[str, Tensor]]) -> None:
        self._versions += 1
        self._packer.pack(Version(batches=self._versions), to_arrays(readback.result()))


def timed_training(
    config: Config,
    trainer: Trainer,
    chunks: list[Chunk],
    batches: int,
    publish: Callable[[dict[str, Tensor]], object] = len,
) -> float:
    """Returns the training time, at the pace after the first batch, which allocates buffers."""
    assignments: Queue[Shard | None] = Queue()
    for number in range(batches):
        assignments.put(Shard(number, 0, 0, chunks, Counter()))
    assignments.put(None)
    supervisor, ends = Supervisor(), []
    with closing(BatchPrefetcher(assignments, config, trainer, supervisor)) as prefetcher:
        while prefetcher.has_more and not supervisor.interrupted():
            if ready := prefetcher.next_batch():
                trainer.train(ready.batch, ready.shard.batches, 0)
                publish(trainer.weights())
                ends.append(time.perf_counter())
    if trainer.has_unread:  # A GPU is still working on the last batch.
        trainer.finish()
        ends[-1] = time.perf_counter()
    return batches * (ends[-1] - ends[0]) / (batches - 1)


def busy_seconds(work: Callable[[], object]) -> float:
    """The time in which the GPU has a kernel or a copy under way, on any stream."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiled:
        work()
    on_gpu = (x.time_range for x in profiled.events() or () if x.device_type.name == "CUDA")
    busy = reached = 0.0
    for start, end in sorted((span.start, span.end) for span in on_gpu):
        busy, reached = busy + max(0, end - max(start, reached)), max(reached, end)
    return busy / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", default="atari", help="a preset or a file")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--batches", type=int, default=50)
    args = parser.parse_args()

    config = load_config(args.what, parse_overrides(args.overrides))
    count, left = divmod(config.algo.batch_envs, config.actors.envs_per_actor)
    if left:
        parser.error("algo.batch_steps should be a whole number of chunks")
    if args.batches < 2:
        parser.error("--batches should be at least 2")
    reuse_freed_memory()
    torch.set_flush_denormal(True)
    sys.setswitchinterval(0.001)
    device = choose_device(config.learner.device)
    threads = config.learner.threads or torch.get_num_threads()
    torch.set_num_threads(1)  # An actor's batches are too small to share.
    spaces, messages = record(config)
    torch.set_num_threads(threads)
    trainer = Trainer(config, spaces, device, None)
    decode = ChunkDecoder(config, spaces, trainer.algorithm.network)
    chunks = [decode(message)[0] for message in islice(cycle(messages), count)]

    timed_training(config, trainer, chunks, WARM_UP_BATCHES)
    seconds = timed_training(config, trainer, chunks, args.batches)
    with_packing = timed_training(config, trainer, chunks, args.batches, Packing(config))
    steps = args.batches * config.algo.batch_steps
    speed = f"{steps / seconds:,.0f} steps/s on {device} ({steps / with_packing:,.0f} publishing)"
    print(speed, flush=True)
    if device.type == "cuda":
        batches = min(args.batches, PROFILED_BATCHES)
        busy = busy_seconds(lambda: timed_training(config, trainer, chunks, batches))
        share = busy / batches / (seconds / args.batches)
        print(f"{speed}, with {torch.cuda.get_device_name(device)} busy {share:.0%} of the time")


if __name__ == "__main__":
    main()
