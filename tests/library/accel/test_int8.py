"""Acting in int8: how near it is to float32, what a chunk records, and when it is chosen."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from pronk.acting.graph_player import GraphPlayer
from pronk.acting.step import PolicyStep
from pronk.data.spaces import EnvSpaces
from pronk_actor.rollout import Rollout, Seeds
from pronk_learner.ingest.graphs import graph_answers
from tests.support.pipeline import Pipeline, blob_of, make_config, toy

ENVS, STEPS = 5, 4
ATARI, RGB = Box(0, 255, (4, 84, 84), np.uint8), Box(0, 255, (39, 45, 3), np.uint8)
NATURE = {"model.encoder": "nature"}


def player_of(observation, precision, sections, envs=ENVS, steps=STEPS):
    config = make_config(steps=steps, envs=envs, **{"actors.precision": precision, **sections})
    step = PolicyStep(config, EnvSpaces(observation, Discrete(6)))
    with torch.no_grad():
        for name, parameter in step.network.named_parameters():
            if name.endswith("bias") and "encoder" in name:
                parameter.normal_(std=0.1)
    answers = graph_answers(config, step.spaces, step.network)
    player = GraphPlayer(answers[False].graphs, step.spaces, envs, threads=1)
    player.explore(np.zeros(envs), seed=0)
    player.load(blob_of(step.network))
    return (
        player,
        step.network,
        {k: x.graphs.network.HasField("prepare") for k, x in answers.items()},
    )


def random_inputs(player, seed):
    random = np.random.default_rng(seed)
    return {
        name: (random.random(x.shape) * (256 if x.dtype == np.uint8 else 1)).astype(x.dtype)
        for name, x in player.inputs.items()
    }


def play(player, inputs):
    """Returns the actions and log-probabilities of a stretch in which the inputs stay the same."""
    player.start(inputs)
    player.begin()
    for _ in range(STEPS):
        player.choose(np.zeros(len(next(iter(inputs.values()))), bool))
    actions, log_probs, _ = player.record()
    return actions["action"].copy(), log_probs.copy()


@torch.no_grad()
def errors_of(player, network, inputs):
    """Returns how far the recorded log-probabilities are from float32, and the latter's spread."""
    actions, log_probs = play(player, inputs)
    logits, _ = network.policy({name: torch.from_numpy(x) for name, x in inputs.items()}, {})
    exact = logits.log_softmax(1).numpy()
    return np.abs(log_probs - exact[np.arange(ENVS), actions]), exact.std()


@pytest.mark.parametrize(
    ("observation", "sections"),
    [
        (ATARI, NATURE),
        (RGB, {"model.encoder": "small", "model.shared": False}),
        (RGB, {"model.convolutions": [[5, 3, 2], [7, 3, 1]], "model.encoder": "small"}),
        (Dict(image=Box(0, 255, (30, 30), np.uint8), at=Box(0, 1, (3,))), {}),
        (Box(0, 1, (8,)), {"model.layers": [256, 256]}),
    ],
)
def test_it_stays_near_float32_as_the_weights_grow(observation, sections):
    player, network, in_int8 = player_of(observation, "int8", sections)
    assert in_int8[False]
    for seed in range(3):
        errors, spread = errors_of(player, network, random_inputs(player, seed))
        assert 1e-4 * spread < errors.mean() < 0.06 * spread
        with torch.no_grad():
            for parameter in network.parameters():
                parameter *= 1.7
        player.load(blob_of(network))


def test_a_blank_screen_does_not_spoil_the_range_of_the_activations():
    player, network, _ = player_of(RGB, "int8", {"model.encoder": "small"})
    inputs = random_inputs(player, 0)
    play(player, inputs)
    player.load(blob_of(network))
    play(player, {name: 0 * x for name, x in inputs.items()})
    errors, spread = errors_of(player, network, inputs)
    assert errors.mean() < 0.06 * spread


def test_the_recorded_probabilities_are_those_of_the_quantised_policy():
    """The range is measured on a blank screen, so that int8 is far from float32."""
    player, network, _ = player_of(RGB, "int8", {"model.encoder": "small"}, envs=1000)
    with torch.no_grad():
        network.policy_head.output.weight *= 200
    player.load(blob_of(network))
    play(player, {"observation": np.zeros((1000, *RGB.shape), np.uint8)})
    white = np.full((1000, *RGB.shape), 255, np.uint8)
    actions, log_probs = play(player, {"observation": white})
    taken, first, counts = np.unique(actions, return_index=True, return_counts=True)
    recorded = np.exp(log_probs.ravel()[first])
    assert counts / actions.size == pytest.approx(recorded, abs=0.035)
    logits, _ = network.policy({"observation": torch.from_numpy(white[:1])}, {})
    assert np.abs(logits.softmax(1)[0].detach().numpy()[taken] - recorded).max() > 0.1


@pytest.mark.parametrize(
    ("observation", "sections", "expected"),
    [
        (ATARI, NATURE, True),
        (ATARI, NATURE | {"model.normalize_observations": True}, False),
        (RGB, {}, False),
        (Box(0, 1, (8,)), {"model.layers": [256, 256]}, False),
    ],
)
def test_auto_chooses_it_for_large_convolutions_and_never_for_evaluation(
    observation, sections, expected
):
    *_, in_int8 = player_of(observation, "auto", sections | {"evaluation.every_seconds": 1})
    assert in_int8 == {False: expected, True: False}


@pytest.mark.parametrize("algo", [{"name": "ppo", "minibatch_steps": 20}, {"name": "a3c"}])
def test_auto_keeps_the_first_ratio_of_an_on_policy_algorithm_at_one(algo):
    player, network, in_int8 = player_of(ATARI, "auto", NATURE | {"algo": algo})
    with torch.no_grad():
        network.policy_head.output.weight *= 100
    player.load(blob_of(network))
    errors, spread = errors_of(player, network, random_inputs(player, 0))
    assert not in_int8[False]
    assert errors.max() < 1e-4 < 0.1 < spread


@pytest.mark.slow
def test_impala_learns_from_actors_in_int8():
    """A random policy's mean return is 0.25."""
    sections = {"actors.precision": "int8", "algo.lr": 1e-3, "model.encoder": "small"}
    pipeline = Pipeline(make_config(toy("Bright"), 4, 16, **sections))
    network, seeds = pipeline.trainer.algorithm.network, Seeds(np.arange(16), 0, number=1)
    graphs = graph_answers(pipeline.config, pipeline.spaces, network)[False].graphs
    assert graphs.network.HasField("prepare")
    player = GraphPlayer(graphs, pipeline.spaces, 16, threads=1)
    observations = pipeline.envs.reset(seeds.envs)
    pipeline.rollout = Rollout(pipeline.config, pipeline.envs, player, observations, seeds)
    for _ in range(120):
        player.load(blob_of(network))
        pipeline.train(1)
    assert np.mean(pipeline.returns[-1000:]) > 0.65


def test_weights_that_always_arrive_on_a_blank_screen_still_get_the_range_of_the_others():
    player, network, _ = player_of(RGB, "int8", {"model.encoder": "small"})
    inputs = random_inputs(player, 0)
    blank = {name: 0 * x for name, x in inputs.items()}
    no = np.zeros(ENVS, bool)
    for _ in range(6):
        player.load(blob_of(network))
        player.start(blank)
        player.begin()
        for step in range(STEPS):
            player.choose(no)
            player.see(blank if step % 2 else inputs, no, np.zeros(ENVS))
    errors, spread = errors_of(player, network, inputs)
    assert errors.mean() < 0.06 * spread
