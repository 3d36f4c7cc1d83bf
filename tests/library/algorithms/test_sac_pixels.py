"""SAC's shared encoder and random shifts."""

import numpy as np
import torch
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

import pronk
from pronk.algorithms.shifts import shifted
from tests.support.pipeline import pipeline_on, toy

SAC = {"name": "sac", "replay_start_steps": 1, "minibatch_steps": 16, "shared_encoder": True}
IMAGE = Box(0, 255, (24, 24, 3), np.uint8)


def algorithm_and_minibatch(**algo):
    pipeline, _ = pipeline_on(IMAGE, Box(-1, 1, (2,)), algo=SAC | algo)
    algorithm = pipeline.trainer.algorithm
    return algorithm, next(
        algorithm.minibatches(pipeline.next_batch(), 0, np.random.default_rng(0))
    )


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=5))
def test_each_image_moves_by_its_own_offsets_and_zeros_fill_its_edges(offsets):
    images = torch.rand(len(offsets), 2, 5, 7)
    padded = torch.nn.functional.pad(images, (3, 3, 3, 3))
    wanted = [x.roll(by, (1, 2))[:, 3:-3, 3:-3] for x, by in zip(padded, offsets, strict=True)]
    assert torch.equal(shifted(images, torch.tensor(offsets), 3), torch.stack(wanted))


def test_only_the_critics_train_a_shared_encoder():
    algorithm, drawn = algorithm_and_minibatch()
    names, parameters = zip(*algorithm.network.named_parameters(), strict=True)
    for term, owners in (("value", {"trunk", "value_critics"}), ("policy", {"policy_head"})):
        loss = algorithm.loss(drawn, 0).diagnostics[f"{term}_loss"]
        gradients = torch.autograd.grad(loss, parameters, allow_unused=True)
        reached = [
            name for name, x in zip(names, gradients, strict=True) if x is not None and x.any()
        ]
        assert {name.partition(".")[0] for name in reached} == owners


def test_both_observations_of_a_transition_have_shifts_of_their_own():
    algorithm, drawn = algorithm_and_minibatch(shift_pixels=2)
    shifts = drawn.extras["shifts"]
    assert shifts.unique().tolist() == [-2, -1, 0, 1, 2]
    before = algorithm.loss(drawn, 0)
    shifts[:, :, 0] = 0
    assert torch.equal(algorithm.loss(drawn, 0).value_targets, before.value_targets)
    assert algorithm.loss(drawn, 0).total != before.total
    shifts[:, :, 1] = 0
    assert not torch.equal(algorithm.loss(drawn, 0).value_targets, before.value_targets)


def test_the_recipe_learns_to_point_at_a_spot(tmp_path):
    settings = {"stop.steps": 4000, "algo.replay_start_steps": 256, "algo.replay_ratio": 6}
    pronk.train(toy("Spot"), settings, tmp_path, quiet=True)
    assert pronk.evaluate(tmp_path, episodes=50, deterministic=True)["return_mean"] > -0.3
