"""A file of the test's own stands in for the driver's."""

import logging
from types import SimpleNamespace

import pytest
import torch

from pronk.data import ranks
from pronk.errors import InputError
from pronk.host import gpus
from pronk_learner.training.device import choose_device, configure_cuda
from tests.support.pipeline import Pipeline, make_config


@pytest.fixture
def unusable_gpu(monkeypatch, tmp_path):
    (driver := tmp_path / "nvidiactl").touch()
    monkeypatch.setattr(gpus, "_NVIDIA_FILES", [driver])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_a_gpu_that_torch_cannot_use_is_reported(unusable_gpu, caplog):
    assert choose_device("cpu").type == "cpu"
    assert not caplog.records
    assert choose_device("auto").type == "cpu"
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert "built without CUDA" in caplog.text
    with pytest.raises(InputError, match="built without CUDA"):
        choose_device("cuda")


def test_an_old_driver_is_named_with_the_version_that_is_needed(unusable_gpu, monkeypatch):
    def refuse():
        raise RuntimeError("The NVIDIA driver is too old (found version 12040). Please update it.")

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "init", refuse)
    assert gpus.why_gpu_is_unusable().endswith(
        "driver 580 or newer: The NVIDIA driver is too old (found version 12040)"
    )


def test_a_gpu_that_is_hidden_on_purpose_is_not_reported(unusable_gpu, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpus.why_gpu_is_unusable() is None


def test_cudnn_times_its_algorithms_only_where_shapes_are_fixed(monkeypatch):
    class Own(torch.nn.Module):
        pass

    algorithm = Pipeline(make_config()).trainer.algorithm
    cudnn, matmul = SimpleNamespace(), SimpleNamespace()
    monkeypatch.setattr(torch.backends, "cudnn", cudnn)
    monkeypatch.setattr(torch.backends.cuda, "matmul", matmul)
    configure_cuda(algorithm)
    assert (cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32) == (True, True, True)
    with monkeypatch.context() as patch:
        patch.setattr(ranks, "count", lambda: 2)
        configure_cuda(algorithm)
    assert not cudnn.benchmark
    algorithm.network.own = Own()
    configure_cuda(algorithm)
    assert not cudnn.benchmark
