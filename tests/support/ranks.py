"""Trains on the same batches as one rank, or as either of two.

python -m tests.support.ranks FOLDER RANK UPDATES
"""

import json
import os
import sys
from contextlib import closing
from itertools import count, cycle
from pathlib import Path
from queue import Queue
from unittest import mock

import numpy as np
import safetensors.torch
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from pronk.data.chunk import Chunk
from pronk.runtime.address import LOOPBACK, Address
from pronk_learner.ranks import rendezvous
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.prefetcher import BatchPrefetcher, Shard
from pronk_learner.training.trainer import Trainer
from tests.support.pipeline import CPU, pipeline_on
from tests.support.processes import wait_for

OBSERVATION = Dict(a=Box(-1, 1, (3,)), b=Discrete(3, start=5))
MASKED = Dict(a=Box(-1, 1, (3,)), action_mask=Box(1, 1, (5,), np.int8))
MIXED = Dict(a=Box(-1, 1, (2,)), b=MultiDiscrete([2, 3]))
REPLAY = {"replay_start_steps": 1, "replay_steps": 600, "replay_ratio": 1, "minibatch_steps": 8}
CASES = {
    "impala": ({"name": "impala", "optimizer": "muon", "minibatch_steps": 12}, "none"),
    "impala-lstm": ({"name": "impala", "minibatch_steps": 18}, "lstm"),
    "impala-gtrxl": ({"name": "impala", "minibatch_steps": 18}, "gtrxl"),
    "a3c": ({"name": "a3c", "optimizer": "rmsprop"}, "none"),
    "appo": ({"name": "appo", "kl_weight": 1, "target_every_updates": 2}, "none"),
    "ppo": ({"name": "ppo", "minibatch_steps": 12, "epochs": 2, "kl_weight": 1}, "none"),
    "ppo-novelty": ({"name": "ppo", "minibatch_steps": 18, "novelty_weight": 1}, "none"),
    "sac": ({"name": "sac", **REPLAY}, "none"),
    "dqn": ({"name": "dqn", "target_every_updates": 5, **REPLAY}, "none"),
    "qr-dqn": ({"name": "dqn", "quantiles": 3, "average_updates": 4, **REPLAY}, "none"),
    "r2d2": ({"name": "r2d2", **REPLAY, "minibatch_steps": 18, "burn_in": False}, "lstm"),
}
LEADERS_ENVS = (3, 5, 0, 6, 1)
"""How many of each batch's 6 unrolls the leader gets."""


def started(case, rank):
    """Returns a trainer and a batch for each of `LEADERS_ENVS`. Rank None gets whole batches."""
    algo, core = CASES[case]
    model = {"normalize_observations": True, "normalize_values": True, "layers": [8]}
    pipeline, _ = pipeline_on(
        MASKED if core == "gtrxl" else OBSERVATION,
        {"dqn": Discrete(3), "r2d2": Discrete(3), "sac": Box(-1, 1, (2,))}.get(algo["name"], MIXED),
        algo={**algo, "batch_steps": 36, "lr": 1e-4},
        model={**model, "core": core, "core_size": 8},
        connectors={
            "batch": ["scale_rewards"],
            "observations": ["frame_stack"] * (core == "gtrxl"),
        },
        learner={"ranks": 1 if rank is None else 2},
    )
    config = pipeline.config.model_copy(update={"seed": rank or 0})
    trainer = Trainer(config, pipeline.spaces, CPU, None)
    trainer.copy_leader()
    trainer._config, shards = pipeline.config, Queue()
    for envs in LEADERS_ENVS:
        whole = Chunk.joined([pipeline.decode(pipeline.next_message())[0] for _ in range(2)])
        own = whole if rank is None else whole.split(envs)[rank]
        shards.put(Shard(0, 0, envs * (rank or 0), [own][: own.envs], None))
    with closing(BatchPrefetcher(shards, config, trainer, Supervisor())) as prefetcher:
        return trainer, [wait_for(prefetcher.next_batch).batch for _ in LEADERS_ENVS]


def state_of(trainer):
    return trainer.weights() | trainer.training_state()


def train(trainer, batches):
    return [x for n, batch in enumerate(batches) for x in trainer.train(batch, n, 0).updates]


def work(folder, rank, updates):
    """Saves each case's state after its batches, and again after `updates` in all."""
    report = {}
    for case in CASES:
        trainer, batches = started(case, rank)
        report[case] = train(trainer, batches)
        safetensors.torch.save_file(state_of(trainer), folder / f"{case}-{rank}-first")
        made, numbers = len(report[case]), count(len(batches))
        for batch in cycle(batches):
            if made >= updates:
                break
            made += len(trainer.train(batch, next(numbers), 0).updates)
        safetensors.torch.save_file(state_of(trainer), folder / f"{case}-{rank}-last")

    report["replay"] = forgetful_replay(trainer, batches)
    trainer, (batch, *_) = started("ppo", rank)
    trainer.algorithm.config = trainer.algorithm.config.model_copy(update={"epochs": 1000})
    report["stopped"] = len(trainer.train(batch, 0, 0, should_stop=lambda: rank == 0).updates)
    trainer, (batch, *_) = started("a3c", rank)
    before = trainer.weights()
    stats = trainer.train(batch._replace(rewards=batch.rewards * [1, np.nan][rank]), 0, 0)
    moved = [name for name, x in trainer.weights().items() if not torch.equal(x, before[name])]
    report["nan"] = stats.skipped, moved, len(trainer.train(batch, 1, 0).updates)
    report["collectives"] = {
        "plain": collectives(rank, advantages=False, values=False),
        "advantages": collectives(rank, advantages=True, values=False),
        "advantages and values": collectives(rank, advantages=True, values=True),
    }
    (folder / f"{rank}.json").write_text(json.dumps(report))


def collectives(rank, advantages, values):
    """Counts the all-reduces from the end of a batch's first update to the end of its second."""
    trainer, (batch, *_) = started("appo", rank)
    algorithm, counts = trainer.algorithm, []
    algorithm.config = algorithm.config.model_copy(update={"normalize_advantages": advantages})
    algorithm.network._normalize_values = values
    trainer.train(batch, 0, 0)  # From now on, APPO makes a pass over two batches.
    after_update = algorithm.after_update
    with mock.patch.object(
        torch.distributed, "all_reduce", wraps=torch.distributed.all_reduce
    ) as x:
        algorithm.after_update = lambda *given: (after_update(*given), counts.append(x.call_count))
        trainer.train(batch, 1, 0)
    return counts[1] - counts[0]


def forgetful_replay(trainer, batches):
    """Gives the leader all of 30 batches, each with its number in its observations."""
    batch, replay = batches[LEADERS_ENVS.index(6)], trainer.algorithm.replay
    for number in range(30):
        batch.observations["a"].fill_(number)
        trainer.train(batch, number, 0)
    drawn = replay.draw(2000, 0, np.random.default_rng(0), CPU)
    numbers = drawn.observations["a"][0, :, 0][drawn.valid[0]]
    return len(replay._rewards), numbers.unique().tolist()


def main(folder, rank, updates):
    torch.set_num_threads(1)
    invitation = folder / "address"
    if rank == 0:
        rendezvous.lead(LOOPBACK, 2, CPU, lambda at: invitation.symlink_to(str(at)))
    else:
        wait_for(invitation.is_symlink)
        rendezvous.follow(Address.parse(str(invitation.readlink())), LOOPBACK, 1, 2, CPU)
    work(folder, rank, updates)
    os._exit(0)  # As the learner does, since gloo's threads may abort an interpreter's shutdown.


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
