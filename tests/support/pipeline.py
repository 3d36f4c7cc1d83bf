"""An actor's rollout and a learner's trainer, joined by the codec, for a close look at both."""

import numpy as np
import torch

from pronk.algorithms import build_algorithm
from pronk.batch import Batch
from pronk.config.loading import parse_config
from pronk.envs.making import make_envs
from pronk.runs.checkpoints import Checkpoint
from pronk.runs.progress import Progress
from pronk.tensors import to_arrays
from pronk.wire.chunks import ChunkDecoder, encode_chunk
from pronk_actor.rollout import Rollout
from pronk_learner.trainer import Trainer

CPU = torch.device("cpu")


def toy(name):
    return f"tests.support.envs:{name}"


def make_config(env_id="CartPole-v1", steps=8, envs=4, **sections):
    """A config whose batch is one chunk."""
    sizes = {"algo.unroll_steps": steps, "algo.batch_steps": steps * envs}
    overrides = {"env.id": env_id, "actors.envs_per_actor": envs, **sizes, **sections}
    return parse_config("", "test", overrides)


def checkpoint_of(trainer, config, **progress):
    arrays = to_arrays(trainer.weights()), to_arrays(trainer.optimizer_state())
    return Checkpoint(config, trainer.spaces, Progress(**progress), *arrays)


class Pipeline:
    def __init__(self, config, device=CPU):
        steps, count = config.algo.unroll_steps, config.actors.envs_per_actor
        self.config, self.device = config, device
        self.envs = make_envs(config.env, count)
        self.spaces = self.envs.spaces
        self.trainer = Trainer(config, self.spaces, device, None)
        self.algorithm = build_algorithm(config, self.spaces)
        self.network = self.algorithm.network
        self.network.load_state_dict(self.trainer.weights())
        self.rollout = Rollout(self.envs, self.network, steps, np.arange(count), action_seed=0)
        self.decode = ChunkDecoder(self.spaces, steps, count)
        self.returns, self.lengths = [], []

    def next_message(self):
        return encode_chunk(*self.rollout.next_chunk())

    def next_batch(self):
        chunk, episodes = self.decode(self.next_message())
        self.returns += episodes.returns
        self.lengths += episodes.lengths
        return Batch.from_chunk(chunk.joined([chunk]), self.spaces, self.device)

    def train(self, batches):
        for number in range(batches):
            self.trainer.train(self.next_batch(), number, number * self.config.algo.batch_steps)
            self.network.load_state_dict(self.trainer.weights())
        return self
