"""Chooses the device that a rank trains on, and how to speed up its work there."""

import logging
import os
from typing import Any

import torch
from torch import nn

from pronk.accel.layers import ONEDNN_IS_FASTER
from pronk.algorithms.interface import Algorithm
from pronk.config.run import Config
from pronk.data import ranks
from pronk.errors import InputError
from pronk.host.gpus import count_usable_gpus, why_gpu_is_unusable
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs
from pronk.models.precision import encode_in_bfloat16
from pronk_learner.own_code import is_declared_traceable

log = logging.getLogger(__name__)

_BUILT_IN_MODULES = ("pronk.", "torch.")
_MIN_OPERATIONS_FOR_FUSED_LSTM = 2**24


def choose_device(setting: str, local_rank: int = 0) -> torch.device:
    """Returns the device for `learner.device`, and warns if `auto` has to pass over a GPU."""
    if setting == "cpu":
        return torch.device("cpu")
    if gpus := count_usable_gpus():
        if local_rank >= gpus:
            raise InputError(
                f"each rank needs a GPU of its own, and this machine has {gpus}; "
                "lower learner.ranks, or set learner.device=cpu"
            )
        return torch.device("cuda", local_rank)
    cause = why_gpu_is_unusable()
    if setting == "cuda":
        cause = cause or f"torch {torch.__version__} finds no GPU here"
        raise InputError(f"learner.device is cuda, and {cause}")
    if cause:
        log.warning("this machine has a GPU, but the learner is on the CPU, because %s", cause)
    return torch.device("cpu")


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} ({device})"
    return f"the CPU, with {torch.get_num_threads()} of its threads"


def configure_cuda(algorithm: nn.Module) -> None:
    """Sets the switches whose defaults differ between kinds of layer and versions of torch."""
    # TF32 keeps float32's range, with 10 bits of mantissa in products.
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.backends.cudnn.allow_tf32 = True
    # cuDNN times its algorithms again for each new shape. The user's modules may vary their shapes,
    # and a rank's share of a batch varies in size.
    torch.backends.cudnn.benchmark = ranks.count() == 1 and all(
        type(module).__module__.startswith(_BUILT_IN_MODULES) for module in algorithm.modules()
    )


def use_deterministic_kernels() -> None:
    """Asks for GPU kernels that repeat their results. torch warns of an operation that has none."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.benchmark = False
    torch.use_deterministic_algorithms(True, warn_only=True)


def accelerate(
    algorithm: nn.Module, device: torch.device, *, bfloat16: bool, compiled: bool
) -> None:
    """Applies bfloat16 and `torch.compile`, if asked, to the observation encoders only."""
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        configure_cuda(algorithm)
    if bfloat16:
        encode_in_bfloat16(algorithm, device)
    if compiled:
        for module in algorithm.modules():
            if isinstance(module, Encoder | Inputs):
                vars(module)["forward"] = torch.compile(module.forward)


def has_fixed_update(config: Config, algorithm: Algorithm[Any]) -> bool:
    """Whether an update is the same tensor operations each time, and then one optimizer's step.

    A graph leaves that step until its end, so a user's own `update_step` would see old weights.
    """
    methods = algorithm.update_step, algorithm.trained_modules
    if not all(method.__module__.startswith("pronk.") for method in methods):
        return False
    has_one_dtype = all(x.dtype == torch.float32 for x in algorithm.network.parameters())
    return has_one_dtype and is_declared_traceable(config)


def may_capture_network(
    config: Config, network: nn.Module, device: torch.device, *, bfloat16: bool
) -> bool:
    """Whether to capture a fixed update's passes through the network.

    On a CPU, convolutions, bfloat16 and large LSTMs are faster in torch, and Python's share of them
    is small.
    """
    if device.type != "cpu":
        return True
    convolves = any(isinstance(module, nn.Conv2d) for module in network.modules())
    steps = config.algo.minibatch_steps or config.algo.batch_steps
    is_large = steps * config.model.core_size**2 >= _MIN_OPERATIONS_FOR_FUSED_LSTM
    has_large_lstm = config.model.core.name == "lstm" and is_large and ONEDNN_IS_FASTER
    return not (convolves or has_large_lstm or bfloat16 or config.learner.compile)
