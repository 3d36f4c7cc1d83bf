"""Which player an actor gets from a learner that has graphs, or has none."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import grpc
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.testing import assert_close

from pronk.accel import tracer
from pronk.acting.graph_player import GraphPlayer
from pronk.acting.step import PolicyStep
from pronk.acting.torch_player import TorchPlayer, actors_player
from pronk.config.importing import import_module
from pronk.data.batch import Batch
from pronk.data.spaces import EnvSpaces
from pronk.envs.checks.calls import Calls
from pronk.envs.vector.native import NativeEnvs
from pronk.errors import InputError
from pronk.runtime.address import Address
from pronk.v1 import learner_service_pb2_grpc as rpc
from pronk_actor.learner_link import LearnerLink
from pronk_actor.players import PlayerSource, explaining_missing_torch
from pronk_actor.rollout import Rollout, Seeds
from pronk_learner.ingest.graphs import graph_answers
from tests.support.pipeline import CPU, blob_of, make_config
from tests.support.processes import PLAIN

SPACES = EnvSpaces(Box(-1, 1, (3,)), Discrete(2))


class Tracing(rpc.LearnerServiceServicer):
    def __init__(self, config):
        step = actors_player(make_config(), SPACES).step
        self.answers = graph_answers(config, step.spaces, step.network)

    def GetGraphs(self, request, context):
        return self.answers[request.for_evaluation]


@pytest.fixture
def players_from():
    def connect(servicer, config):
        server = grpc.server(stack.enter_context(ThreadPoolExecutor(1)))
        rpc.add_LearnerServiceServicer_to_server(servicer, server)
        address = Address.parse(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
        server.start()
        stack.callback(server.stop, None)
        learner = stack.enter_context(closing(LearnerLink(address, PLAIN)))
        return PlayerSource(config, SPACES, learner, 1)

    with ExitStack() as stack:
        yield connect


def test_training_and_evaluation_get_graphs_of_their_own_sizes(players_from):
    config = make_config(evaluation={"every_seconds": 1, "episodes": 3})
    players = players_from(Tracing(config), config)
    both = *players.for_training().players, *players.for_evaluation().players
    assert all(isinstance(player, GraphPlayer) for player in both)
    assert [len(player.inputs["observation"]) for player in both] == [4, 3]


def test_a_policy_that_cannot_be_traced_needs_torch(players_from, monkeypatch):
    monkeypatch.setattr(tracer, "_MAX_OPERATIONS", 2)
    learner = Tracing(config := make_config())
    assert isinstance(players_from(learner, config).for_training().players[0], TorchPlayer)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"needs torch .*it is too large.*pronk-actor"):
        players_from(learner, config).for_training()


def test_a_missing_gpu_is_named(players_from, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=r"actors\.device is cuda, and torch .* finds no GPU"):
        players_from(rpc.LearnerServiceServicer(), make_config(actors={"device": "cuda"}))


def test_a_module_that_cannot_import_torch_gets_advice(tmp_path, monkeypatch):
    (tmp_path / "wants_torch.py").write_text("import torch\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"wants_torch.*pronk-actor"), explaining_missing_torch():
        import_module("env.id", "wants_torch")


class OnDevice(gymnasium.vector.VectorWrapper):
    """Returns torch tensors, as a simulator that lives on a GPU does."""

    def __init__(self, env, device):
        super().__init__(env)
        self.tensor = partial(torch.tensor, device=device)

    def reset(self, **options):
        observations, info = self.env.reset(**options)
        return self.tensor(observations), info

    def step(self, actions):
        *results, info = self.env.step(actions)
        return *map(self.tensor, results), info


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_an_actor_on_a_device_records_what_a_learner_on_the_cpu_computes(device, env_id):
    sections = {"actors.device": device, "model.core": "lstm"}
    config = make_config(env_id, 32, connectors={"observations": ["previous_action"]}, **sections)
    envs = NativeEnvs(OnDevice(gymnasium.make_vec(env_id, 4), device), config.env, Calls())
    seeds = Seeds(np.arange(4), actions=0, number=1)
    observations, player = envs.reset(seeds.envs), actors_player(config, envs.spaces)
    network = PolicyStep(config, envs.spaces).network
    player.load(blob_of(network))
    chunk, _ = Rollout(config, envs, player, observations, seeds).next_chunk()
    batch = Batch.from_chunk(chunk.joined([chunk]), player.spaces, CPU)
    log_probs = network.unroll(batch).policy.log_prob(batch.actions)
    assert next(player.step.network.parameters()).device.type == device
    assert_close(log_probs[batch.valid], batch.log_probs[batch.valid], atol=1e-4, rtol=0)
