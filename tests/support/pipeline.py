"""An actor's rollout and a learner's trainer, joined by the codec, for a close look at both."""

import numpy as np
import safetensors.numpy
import torch

from pronk.acting.evaluation import Rules
from pronk.acting.graph_player import GraphPlayer
from pronk.acting.step import PolicyStep
from pronk.acting.torch_player import actors_player
from pronk.acting.tracing import plain_copy, trace_policy
from pronk.algorithms.registry import algorithm_class
from pronk.analysis.evaluating import evaluating
from pronk.config.loading import parse_config
from pronk.connectors.outputs import model_spaces
from pronk.data.batch import Batch
from pronk.envs.checks.calls import Calls
from pronk.envs.making import make_envs
from pronk.envs.vector.looped import LoopedEnvs
from pronk.models.weights import snapshot, to_arrays
from pronk.policy import load_policy
from pronk.runs.checkpoint import Checkpoint
from pronk.runs.directory import RunDirectory
from pronk.runs.progress import Progress
from pronk.wire.chunks import ChunkDecoder, encode_chunk
from pronk_actor.rollout import Rollout, Seeds
from pronk_learner.training.trainer import Trainer
from tests.support.envs import Anything

CPU = torch.device("cpu")


def toy(name):
    return f"tests.support.envs:{name}"


def make_config(env_id="CartPole-v1", steps=8, envs=4, **sections):
    """A config whose batch is one chunk, and whose arithmetic is the same on any CPU."""
    sizes = {"algo.unroll_steps": steps, "algo.batch_steps": steps * envs}
    exact = dict.fromkeys(["actors.precision", "learner.precision"], "float32")
    overrides = {"env.id": env_id, "actors.envs_per_actor": envs, **sizes, **exact, **sections}
    return parse_config("", "test", overrides)


def checkpoint_of(trainer, config, **progress):
    network = to_arrays(trainer.weights())
    training = to_arrays(trainer.training_state())
    return Checkpoint(config, trainer.spaces, Progress(**progress), network, training)


def blob_of(network):
    return safetensors.numpy.save(to_arrays(snapshot(network.state_dict())))


def graph_player(config, spaces, network, envs, steps):
    """A player of `network`, made as an actor makes it, with the network's present weights."""
    graphs = trace_policy(PolicyStep(config, spaces, network=plain_copy(network)), envs, steps)
    player = GraphPlayer(graphs, model_spaces(config.connectors, spaces), envs, threads=1)
    player.load(blob_of(network))
    return player


def evaluate(policy, episodes, *, seed, deterministic, max_episode_steps=100_000):
    """The report of `pronk eval` for a loaded policy."""
    with evaluating(policy, Rules(episodes, seed, deterministic, max_episode_steps), {}) as report:
        return report


class Pipeline:
    def __init__(self, config, device=CPU, envs=None, seed=0):
        count = config.actors.envs_per_actor
        self.config, self.device, self.batches = config, device, 0
        self.envs = envs or make_envs(config.env, count)
        seeds = Seeds(seed * 1000 + np.arange(count), actions=seed, number=1)
        observations, player = self.envs.reset(seeds.envs), actors_player(config, self.envs.spaces)
        self.rollout = Rollout(config, self.envs, player, observations, seeds)
        self.spaces, self.network = player.spaces, player.step.network
        self.trainer = Trainer(config, self.spaces, device, None)
        self.network.load_state_dict(self.trainer.weights())
        self.algorithm = algorithm_class(config)(config, self.spaces)
        self.algorithm.network = self.network
        self.decode = ChunkDecoder(config, self.spaces, self.network)
        self.returns, self.lengths, self.info = [], [], []

    def next_message(self):
        return encode_chunk(*self.rollout.next_chunk())

    def next_batch(self):
        chunk, episodes = self.decode(self.next_message())
        self.returns += episodes.returns
        self.lengths += episodes.lengths
        self.info += episodes.info
        return Batch.from_chunk(chunk.joined([chunk]), self.spaces, self.device)

    def train(self, batches):
        for number in range(self.batches, self.batches + batches):
            steps = number * self.config.algo.batch_steps
            self.stats = self.trainer.train(self.next_batch(), number, steps)
            self.network.load_state_dict(self.trainer.weights())
        self.batches += batches
        return self

    def saved_policy(self, path):
        RunDirectory(path).checkpoints.save(checkpoint_of(self.trainer, self.config), 1)
        return load_policy(path)


def pipeline_on(observation, action, untidy=False, **sections):
    """A pipeline on three `Anything`s of these spaces, and those environments."""
    made = [Anything(observation, action, untidy) for _ in range(3)]
    config = make_config(steps=6, envs=3, **sections)
    envs = LoopedEnvs(made.__getitem__, 3, config.env, Calls())
    return Pipeline(config, envs=envs), made
