"""Encoders in bfloat16, which is about twice as fast where the hardware has it."""

from collections.abc import Callable
from functools import partial

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from pronk.data.spaces import Spaces
from pronk.data.tensors import Tensors
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs


def wants_bfloat16(setting: str, spaces: Spaces, device: torch.device) -> bool:
    """Pixels have no more bits than it does. Other observations may need theirs."""
    boxes = [leaf for leaf in spaces.observations.values() if isinstance(leaf, Box)]
    if setting != "auto" or not spaces.has_images or any(x.low.itemsize > 1 for x in boxes):
        return setting == "bfloat16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def encode_in_bfloat16(network: nn.Module, device: torch.device) -> None:
    """Weights, cores, heads and losses stay in float32."""
    for module in network.modules():
        if isinstance(module, Encoder):
            vars(module)["forward"] = partial(_autocast, module.forward, device.type)
        if isinstance(module, Inputs):
            module.give_pixels_as(torch.bfloat16)


def keep_in_bfloat16(network: nn.Module) -> None:
    """For one that is never trained: its encoders' weights are rounded once, and not each step."""
    for encoder in (x for x in network.modules() if isinstance(x, Encoder) and x.is_built_in):
        encoder.bfloat16()


def _autocast(encode: Callable[[Tensors], Tensor], device: str, inputs: Tensors) -> Tensor:
    with torch.autocast(device, torch.bfloat16):
        return encode(inputs).float()
