"""Trains on the same Pong batches on the CPU in float32, and on the device that is its argument."""

import sys
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from benchmarks.recording import record
from pronk.config.loading import load_config
from pronk.wire.chunks import ChunkDecoder
from pronk_learner.training.device import choose_device
from pronk_learner.training.prefetcher import HostToDevice
from pronk_learner.training.trainer import Trainer

_BATCHES = 6  # The first three updates precede the CUDA graph.
_SETTINGS = {
    "seed": 1,
    "actors.envs_per_actor": 4,
    "algo.unroll_steps": 8,
    "algo.batch_steps": 32,
    # These make a step proportional to the gradient. Adam would magnify the smallest gradients'
    # rounding errors.
    "algo.optimizer": "rmsprop",
    "algo.rmsprop.eps": 1,
}
_TOLERANCES = {"float32": 0.05, "bfloat16": 0.2}
"""The largest error, as a share of the change in the weights. A GPU's float32 is TF32."""


class Trained(NamedTuple):
    change: Tensor
    last_loss: float
    replays: int


def main(setting: str) -> None:
    device = choose_device(setting)
    torch.set_num_threads(1)  # The batches are small.
    spaces, messages = record(load_config("atari", _SETTINGS), _BATCHES)

    def train(device: torch.device, precision: str) -> Trained:
        config = load_config("atari", {**_SETTINGS, "learner.precision": precision})
        trainer, to_device = Trainer(config, spaces, device, None), HostToDevice(spaces, device)
        network = trainer.algorithm.network
        decode, start = ChunkDecoder(config, spaces, network), _weights(network)
        updates = []
        for number, message in enumerate(messages):
            batch = to_device.batch_of([decode(message)[0]])
            updates += trainer.train(batch, number, number * config.algo.batch_steps).updates
        updates += trainer.finish().updates
        if len(updates) < _BATCHES:
            sys.exit(f"only {len(updates)} of {_BATCHES} updates in {precision} were finite")
        return Trained(_weights(network) - start, updates[-1]["loss"], trainer.replays)

    expected, results, problems = train(torch.device("cpu"), "float32"), [], []
    for precision, tolerance in _TOLERANCES.items():
        found = train(device, precision)
        error = float((found.change - expected.change).norm() / expected.change.norm())
        print(
            f"{precision} on {device}: the last loss is {found.last_loss:.6f} against "
            f"{expected.last_loss:.6f}, and a graph made {found.replays} of {_BATCHES} updates"
        )
        results.append(f"{error:.2%} in {precision} (limit {tolerance:.0%})")
        if not error <= tolerance:
            problems.append(f"the change in the weights is off by {results[-1]}")
        if device.type == "cuda" and not found.replays:
            problems.append(f"no CUDA graph was captured in {precision}")
    print(f"The change in the weights is off by {' and '.join(results)}")
    sys.exit("; ".join(problems) or None)


def _weights(network: torch.nn.Module) -> Tensor:
    return parameters_to_vector(x.detach().cpu().contiguous() for x in network.parameters())


if __name__ == "__main__":
    main(sys.argv[1])
