import asyncio

import numpy as np
import safetensors.numpy
import torch

from pronk.models.weights import assign, to_arrays
from pronk.v1.version_pb2 import Version
from pronk.wire.differences import HeldWeights
from pronk_learner.outputs.packing import Packer
from tests.support.pipeline import Pipeline, make_config


def version(batches):
    return Version(run="a", incarnation=1, batches=batches)


def test_changes_far_below_one_step_add_up_and_never_drift():
    start = np.random.default_rng(0).standard_normal((128, 128), np.float32)
    packer, held = Packer("rounded"), HeldWeights()
    held.update(asyncio.run(packer.pack(version(0), {"weight": start}).blob()))
    for batches in range(1, 200):
        weight = start + np.float32(batches / 2**12)
        blob = held.update(packer.pack(version(batches), {"weight": weight}).chain[-1])
        assert np.abs(safetensors.numpy.load(blob)["weight"] - weight).max() <= 2**-8


def test_small_networks_and_other_precisions_have_no_differences():
    for precision, size in [("rounded", 64), ("float32", 256), ("float16", 256)]:
        packer, weights = Packer(precision), {"weight": np.full((size, size), 0.1, np.float32)}
        packed = [packer.pack(version(batches), weights) for batches in range(2)][-1]
        found = safetensors.numpy.load(HeldWeights().update(asyncio.run(packed.blob())))
        assert not packed.chain
        assert np.array_equal(found["weight"], weights["weight"].astype(found["weight"].dtype))
        assert found["weight"].itemsize == (2 if precision == "float16" else 4)


def test_the_nature_network_needs_few_bytes_and_keeps_ppos_first_ratio_near_one():
    algo = {"algo.name": "ppo", "algo.epochs": 1, "algo.minibatch_steps": None}
    pipeline = Pipeline(make_config("ALE/Pong-v5", **algo, **{"model.encoder": "nature"}))
    packer, held = Packer("rounded"), HeldWeights()
    blob = asyncio.run(packer.pack(version(0), to_arrays(pipeline.trainer.weights())).blob())
    held.update(blob)
    exact = to_arrays(pipeline.train(1).trainer.weights())
    exact["policy_head.output.weight"] *= 100  # A new policy is too flat to show an error.
    difference = packer.pack(version(1), exact).chain[-1]
    assert difference[0].total_bytes < blob[0].total_bytes / 8

    assign(pipeline.network.state_dict(), safetensors.numpy.load(held.update(difference)))
    batch = pipeline.next_batch()
    assign(pipeline.network.state_dict(), exact)
    with torch.no_grad():
        log_ratios = pipeline.network.unroll(batch).policy.log_prob(batch.actions) - batch.log_probs
    assert batch.log_probs.std() > 0.1
    assert 0 < log_ratios.abs().max() < 0.02
