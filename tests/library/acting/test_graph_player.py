"""The traced graphs, against the torch code that they were traced from."""

import numpy as np
import pytest
import safetensors.numpy
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Sequence, Text, Tuple
from torch.testing import assert_close

from pronk.acting.player import NoLegalActionError
from pronk.acting.torch_player import actors_player
from pronk.data.batch import Batch
from pronk.data.spaces import EnvSpaces
from pronk.data.trees import map_columns
from pronk.envs.checks.calls import Calls
from pronk.envs.making import make_envs
from pronk.envs.vector.looped import LoopedEnvs
from pronk.errors import RunError
from pronk.models.weights import halved
from pronk.wire.spaces import encode_spaces
from pronk_actor.rollout import Rollout, Seeds
from pronk_learner.training.trainer import Trainer
from tests.support.envs import Anything
from tests.support.pipeline import CPU, blob_of, graph_player, make_config, toy
from tests.support.spaces import random_space

CORES = ["none", "lstm", "gru", "gtrxl"]
SEEDS = Seeds(np.arange(3), actions=0, number=1)
VECTOR, RGB = Box(-1, 1, (3,)), Box(0, 255, (30, 34, 3), np.uint8)
MEMORIES = ["previous_action", {"name": "previous_reward", "limit": 1}, "frame_stack"]


def disturb(network):
    """Moves the weights away from their initial values, many of which are zero or tiny."""
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += torch.randn_like(parameter) * 0.3 / parameter[..., None][0].numel() ** 0.5


def check_players_agree(config, make=None):
    """Plays greedily with both players, and then samples with the graphs."""
    first, second = (make() if make else make_envs(config.env, 3) for _ in range(2))
    observations = first.reset(SEEDS.envs), second.reset(SEEDS.envs)
    in_torch = actors_player(config, first.spaces)
    network = in_torch.step.network
    traced = graph_player(config, first.spaces, network, 3, config.algo.unroll_steps)
    assert encode_spaces(traced.spaces) == encode_spaces(in_torch.spaces)
    rollouts = [
        Rollout(config, envs, player, seen, SEEDS)
        for envs, player, seen in zip(
            (first, second), (in_torch, traced), observations, strict=True
        )
    ]
    for player in (in_torch, traced):
        player.explore(np.linspace(0, 1, 3), None)
    for _ in range(2):
        disturb(network)
        traced.load(blob_of(network))
        (expected, episodes), (found, found_episodes) = (x.next_chunk() for x in rollouts)
        map_columns(assert_same, found, expected)
        assert found_episodes.returns == pytest.approx(episodes.returns, rel=1e-4)

    traced.explore(np.linspace(0, 1, 3), 0)
    chunk, _ = rollouts[1].next_chunk()
    batch = Batch.from_chunk(chunk.joined([chunk]), traced.spaces, CPU)
    if config.algo.name == "sac":
        log_probs = network.distribution(network.unroll_policy(batch)).log_prob(batch.actions)
        assert_close(log_probs[batch.valid], batch.log_probs[batch.valid], atol=1e-3, rtol=1e-3)
    elif config.algo.name not in ("dqn", "r2d2"):
        log_probs = network.unroll(batch).policy.log_prob(batch.actions)
        assert_close(log_probs[batch.valid], batch.log_probs[batch.valid], atol=1e-4, rtol=1e-4)


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    # A resized pixel may round either way.
    tolerance = 1 if found.dtype == np.uint8 else 2e-3
    np.testing.assert_allclose(found.astype(float), expected, atol=tolerance, rtol=1e-4)


def check_on_spaces(observation, action, **sections):
    config = make_config(steps=6, envs=3, **sections)
    check_players_agree(
        config, lambda: LoopedEnvs(lambda _: Anything(observation, action), 3, config.env, Calls())
    )


@pytest.mark.parametrize("seed", range(24))
def test_the_players_agree_on_generated_spaces(seed):
    random = np.random.default_rng(seed)
    observation, action = random_space(random, images=True), random_space(random, images=False)
    model = {"core": CORES[seed % 4], "core_size": 8, "layers": [8]}
    model |= {"normalize_observations": seed % 3 == 0, "shared": seed % 5 > 0}
    connectors = {"observations": MEMORIES if seed % 3 == 1 else []}
    check_on_spaces(observation, action, model=model, connectors=connectors)


@pytest.mark.parametrize(
    ("observation", "action", "sections"),
    [
        (RGB, Discrete(3), {"connectors.observations": ["grayscale", "frame_stack"]}),
        (RGB, Discrete(3), {"connectors.observations": [{"name": "resize", "size": 24}]}),
        (RGB, Discrete(3), {"model.encoder": "resnet", "model.resnet_channels": [4, 4]}),
        (Box(0, 255, (4, 84, 84), np.uint8), Discrete(6), {}),
        (Box(0, 5, (7, 7, 3), np.uint8), Discrete(3), {}),
        (Dict(words=Text(12), at=VECTOR), Discrete(3), {}),
        (Sequence(Tuple([VECTOR, Discrete(3)])), Discrete(3), {}),
        (VECTOR, MultiDiscrete([2] * 9 + [600]), {}),
        (VECTOR, Box(-2, 5, (2,)), {"connectors.actions": ["clip_actions"]}),
        (
            Box(0, 255, (4, 24, 24), np.uint8),
            VECTOR,
            {"model.normalize_observations": True, "model.frame_limit": 0.1},
        ),
        *((VECTOR, VECTOR, {"model.activation": name}) for name in ("elu", "gelu", "silu")),
    ],
)
def test_the_players_agree_on_each_encoder_and_connector(observation, action, sections):
    check_on_spaces(observation, action, **sections)


@pytest.mark.parametrize(
    ("env_id", "sections"),
    [
        *(
            ("CartPole-v1", {"algo.name": name})
            for name in ("impala", "appo", "a3c", "dqn", "r2d2")
        ),
        ("CartPole-v1", {"algo.name": "ppo", "algo.minibatch_steps": 16}),
        (toy("Masked"), {}),
        ("Pendulum-v1", {"algo.name": "sac", "algo.noise_hold_steps": 4}),
        (toy("Masked"), {"algo.name": "dqn", "algo.actor_priorities": True, "algo.dueling": True}),
        (
            "tests.support.brought:counters",
            {
                "env.kwargs.mode": "SameStep",
                "connectors.observations": MEMORIES,
                "model.core": "gru",
            },
        ),
    ],
)
def test_the_players_agree_for_each_algorithm_and_kind_of_environment(env_id, sections):
    check_players_agree(make_config(env_id, steps=16, envs=3, **sections))


def sampling_player(action, **sections):
    config, spaces = make_config(**sections), EnvSpaces(VECTOR, action)
    network = actors_player(config, spaces).step.network
    disturb(network)
    player = graph_player(config, spaces, network, envs=500, steps=40)
    return player, network


def samples_of(player, seed=0):
    observations = {"observation": np.ones((500, 3), np.float32)}
    player.explore(np.zeros(500), seed)
    player.start(observations)
    player.begin()
    for _ in range(40):
        player.choose(np.zeros(500, bool))
    actions, log_probs, _ = player.record()
    return {name: x.copy() for name, x in actions.items()}, log_probs.copy()


@pytest.mark.parametrize("name", ["impala", "dqn"])
def test_each_choice_is_as_frequent_as_its_recorded_probability(name):
    player, network = sampling_player(Discrete(4), algo={"name": name})
    if name == "dqn":
        network.epsilon.fill_(0.4)
        player.load(blob_of(network))
    actions, log_probs = samples_of(player)
    probabilities = [np.exp(log_probs[actions["action"] == x]).mean() for x in range(4)]
    assert sum(probabilities) == pytest.approx(1, abs=1e-4)
    assert np.ptp(probabilities) > 0.05
    frequencies = np.bincount(actions["action"].ravel()) / log_probs.size
    assert frequencies == pytest.approx(probabilities, abs=0.012)


def test_continuous_samples_have_the_policys_mean_and_deviation_and_follow_the_seed():
    player, network = sampling_player(Box(-1, 1, (2,)), model={"initial_log_std": -1})
    samples = samples_of(player)[0]["action"].reshape(-1, 2)
    means = network.policy({"observation": torch.ones(1, 3)}, {})[0]
    assert samples.mean(0) == pytest.approx(means[0].tolist(), abs=0.015)
    deviations = network.distribution.parts[0].log_std.exp()
    assert samples.std(0) == pytest.approx(deviations.tolist(), rel=0.02)
    assert np.array_equal(samples_of(player)[0]["action"].reshape(-1, 2), samples)
    assert not np.array_equal(samples_of(player, seed=1)[0]["action"].reshape(-1, 2), samples)


def test_ppo_starts_from_a_ratio_of_one():
    config = make_config("Pendulum-v1", 32, 3, algo={"name": "ppo", "minibatch_steps": 32})
    envs = make_envs(config.env, 3)
    observations = envs.reset(SEEDS.envs)
    trainer = Trainer(config, actors_player(config, envs.spaces).spaces, CPU, None)
    network = trainer.algorithm.network
    player = graph_player(config, envs.spaces, network, 3, 32)
    rollout = Rollout(config, envs, player, observations, SEEDS)
    for number in range(3):
        player.load(blob_of(network))
        chunk, _ = rollout.next_chunk()
        batch = Batch.from_chunk(chunk.joined([chunk]), player.spaces, CPU)
        ratios = (network.unroll(batch).policy.log_prob(batch.actions) - batch.log_probs).exp()
        assert_close(ratios, torch.ones_like(ratios), atol=1e-5, rtol=0)
        trainer.train(batch, number, 0)


def test_weights_may_be_halved_and_must_be_the_networks():
    player, network = sampling_player(Discrete(4))
    disturb(network)
    player.load(safetensors.numpy.save(halved(safetensors.numpy.load(blob_of(network)))))
    actions, log_probs = samples_of(player)
    logits = network.policy({"observation": torch.ones(1, 3)}, {})[0][0].detach()
    assert np.allclose(log_probs, logits.log_softmax(0).numpy()[actions["action"]], atol=2e-3)
    with pytest.raises(RunError, match="not those of the learner's network"):
        player.load(safetensors.numpy.save({"other": np.zeros(1)}))


def test_tracing_leaves_the_network_and_the_global_generator_alone():
    config = make_config(learner={"precision": "bfloat16"})
    spaces = EnvSpaces(RGB, Discrete(2))
    network = Trainer(config, spaces.parts(), CPU, None).algorithm.network
    before, random_state = blob_of(network), torch.get_rng_state()
    graph_player(config, spaces, network, 2, 2)
    assert blob_of(network) == before
    assert network.training
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_mask_with_no_legal_action_is_refused():
    config = make_config(toy("Masked"), envs=3, env={"kwargs": {"legal": 0}})
    envs = make_envs(config.env, 3)
    observations = envs.reset(SEEDS.envs)
    network = actors_player(config, envs.spaces).step.network
    player = graph_player(config, envs.spaces, network, 3, 8)
    with pytest.raises(NoLegalActionError):
        Rollout(config, envs, player, observations, SEEDS).next_chunk()
