"""The choice of a device, the copies to it, and how much its arithmetic changes an update."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pronk.data.batch import restack
from pronk.data.chunk import Chunk
from pronk.data.trees import map_columns
from pronk.errors import InputError
from pronk.models.precision import has_bfloat16
from pronk_learner.training.device import choose_device
from pronk_learner.training.prefetcher import HostToDevice, Staging
from pronk_learner.training.trainer import Trainer
from tests.support.pipeline import CPU, Pipeline, checkpoint_of, make_config

NORMALIZED = {"normalize_observations": True, "normalize_values": True}
SMALL_PONG = {"env_id": "ALE/Pong-v5", "env": {"atari": {"frame_size": 24}}}
OTHER_DEVICES = ["meta", pytest.param("cuda", marks=pytest.mark.gpu)]


def test_the_device_is_a_gpu_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert choose_device("auto", local_rank=1) == torch.device("cuda:1")
    with pytest.raises(InputError, match="a GPU of its own, and this machine has 2"):
        choose_device("auto", local_rank=2)
    assert [choose_device(s).type for s in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match="no GPU"):
        choose_device("cuda")


@pytest.mark.parametrize("device", OTHER_DEVICES)
def test_a_checkpoint_resumes_on_another_device(device):
    pipeline = Pipeline(make_config(algo={"name": "appo"}, model=NORMALIZED)).train(2)
    saved = checkpoint_of(pipeline.trainer, pipeline.config)
    resumed = Trainer(pipeline.config, pipeline.spaces, torch.device(device), saved)
    state = resumed.weights() | resumed.training_state()
    assert state.pop("algorithm.target._extra_state") == 3
    assert {tensor.device.type for tensor in state.values()} == {device}
    if device == "cuda":
        assert_close(resumed.weights(), pipeline.trainer.weights(), check_device=False)


def share_of_error(config, device, **learner):
    """How far one batch leaves the weights from plain float32's, over how far it moves them."""
    changed = config.model_copy(update={"learner": config.learner.model_copy(update=learner)})
    plain, other = Pipeline(config), Pipeline(changed, device)
    names = [name for name, _ in plain.network.named_parameters()]

    def flat(pipeline):
        return torch.cat([pipeline.network.state_dict()[name].flatten() for name in names])

    start = flat(plain)
    return (flat(other.train(1)) - flat(plain.train(1))).norm() / (flat(plain) - start).norm()


def test_bfloat16_changes_an_update_only_a_little():
    config = make_config(**SMALL_PONG, algo={"optimizer": "rmsprop", "rmsprop": {"eps": 1}})
    assert 1e-4 < share_of_error(config, CPU, precision="bfloat16") < 0.2


def test_muon_in_bfloat16_steps_the_same_way():
    """So small a batch leaves most directions to rounding. No step would give 1, a random 1.4."""
    config = make_config(**SMALL_PONG, algo={"optimizer": "muon"})
    assert 1e-4 < share_of_error(config, CPU, precision="bfloat16") < 0.85


@pytest.mark.parametrize("width", [64, 256])
def test_without_images_only_muons_large_matrices_are_rounded(width):
    sections = {"algo": {"optimizer": "muon"}, "model": {"layers": [width, width]}}
    config = make_config(**sections, learner={"precision": "float32"})
    error = share_of_error(config, CPU, precision="auto")
    assert (error > 0) == (width == 256 and has_bfloat16(CPU))
    assert error < 0.85


@pytest.mark.parametrize("normalized", [False, True])
def test_an_actor_in_bfloat16_records_nearly_the_learners_probabilities(normalized):
    sections = {"model": {"normalize_observations": normalized}, "actors.precision": "bfloat16"}
    pipeline = Pipeline(make_config(**SMALL_PONG, **sections)).train(3)
    batch = pipeline.next_batch()
    exact = pipeline.trainer.algorithm.network.unroll(batch).policy.log_prob(batch.actions)
    assert 0 < (exact - batch.log_probs).abs().max() < 0.01


@pytest.mark.long
def test_compiled_encoders_make_the_same_update():
    config = make_config(**SMALL_PONG, algo={"optimizer": "rmsprop", "rmsprop": {"eps": 1}})
    assert share_of_error(config, CPU, compile=True) < 0.01
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"]


@pytest.mark.gpu
@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "muon"])
@pytest.mark.parametrize("core", ["none", "lstm", "gru", "gtrxl"])
def test_a_gpu_makes_the_cpus_updates(optimizer, core):
    """Values aren't normalised, since that would move the weights further than a step does."""
    model = {"normalize_observations": True, "core": core}
    config = make_config("ALE/Pong-v5", algo={"optimizer": optimizer}, model=model)
    assert share_of_error(config, torch.device("cuda"), precision="float32") < 0.2


@pytest.mark.gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_a_gpus_bfloat16_changes_an_update_only_a_little(compiled):
    config = make_config("ALE/Pong-v5", algo={"optimizer": "rmsprop", "rmsprop": {"eps": 1}})
    assert share_of_error(config, torch.device("cuda"), precision="auto", compile=compiled) < 0.2


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.uint64])
def test_a_gpu_stacks_and_selects_wide_unsigned_observations(dtype):
    frames = torch.from_numpy(np.iinfo(dtype).max - np.arange(36, dtype=dtype).reshape(6, 3, 2))
    reset = torch.eye(4, 3, dtype=torch.bool)
    batch = Pipeline(make_config()).next_batch()
    found = []
    for device in ("cpu", "cuda"):
        stacks = {"depth": restack(frames.to(device), reset)}
        moved = batch._replace(observations=stacks, valid=batch.valid.to(device))
        found.append(moved.select(torch.tensor([2, 0])).observations["depth"].cpu().numpy())
    np.testing.assert_array_equal(*found, strict=True)


def recorded(count):
    pipeline = Pipeline(make_config(**SMALL_PONG, model={"core": "lstm"}))
    return pipeline.spaces, [pipeline.decode(pipeline.next_message())[0] for _ in range(count)]


def test_staging_joins_chunks_in_the_same_memory_each_time():
    (_, (a, b, c)), staging = recorded(3), Staging(pinned=False)
    first = staging.joined([a, b])
    for chunks in ([b, c], [c.split(1)[0]], [a.split(1)[1], c]):
        joined = staging.joined(chunks)
        map_columns(np.testing.assert_array_equal, joined, Chunk.joined(chunks))
        assert np.shares_memory(*(x.observations["observation"] for x in (first, joined)))
    map_columns(np.testing.assert_array_equal, staging.joined([a, b, c]), Chunk.joined([a, b, c]))


@pytest.mark.gpu
def test_batches_on_a_gpu_equal_the_cpus_and_outlast_their_buffers():
    spaces, chunks = recorded(6)
    pairs = [chunks[i : i + 2] for i in range(5)]
    uploaders = HostToDevice(spaces, torch.device("cuda")), HostToDevice(spaces, CPU)
    on_gpu, on_cpu = ([to_device.batch_of(pair)[:-1] for pair in pairs] for to_device in uploaders)
    assert_close(on_gpu, on_cpu, rtol=0, atol=0, check_device=False)
