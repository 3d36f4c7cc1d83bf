"""Encoders in bfloat16, which is about twice as fast where the hardware has it."""

from collections.abc import Callable
from functools import partial

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from pronk.accel.private import cpu_has_bfloat16
from pronk.config.model import ModelConfig
from pronk.data.layouts import has_pixels
from pronk.data.spaces import Spaces
from pronk.data.tensors import Tensors
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs


def wants_bfloat16(setting: str, model: ModelConfig, spaces: Spaces, device: torch.device) -> bool:
    """Returns whether encoders should run in bfloat16 under the precision `setting`.

    "auto" needs hardware support, images, and no Box with elements wider than a byte. Bytes lose
    nothing in bfloat16, but other observations might.
    """
    boxes = [leaf for leaf in spaces.observations.values() if isinstance(leaf, Box)]
    has_images = has_pixels(spaces, model.detect_layouts)
    if setting != "auto" or not has_images or any(x.low.itemsize > 1 for x in boxes):
        return setting == "bfloat16"
    return has_bfloat16(device)


def has_bfloat16(device: torch.device) -> bool:
    """Returns whether the hardware computes in bfloat16, rather than emulating it."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and cpu_has_bfloat16()


def encode_in_bfloat16(network: nn.Module, device: torch.device) -> None:
    """Runs the encoders under autocast. Weights, recurrent cores, heads and losses stay float32."""
    for module in network.modules():
        if isinstance(module, Encoder):
            vars(module)["forward"] = partial(_autocast, module.forward, device.type)
        if isinstance(module, Inputs):
            module.give_pixels_as(torch.bfloat16)


def keep_in_bfloat16(network: nn.Module) -> None:
    """Converts built-in encoders' weights to bfloat16 once, for a network that is never trained."""
    for encoder in (x for x in network.modules() if isinstance(x, Encoder) and x.is_built_in):
        encoder.bfloat16()


def _autocast(encode: Callable[[Tensors], Tensor], device: str, inputs: Tensors) -> Tensor:
    with torch.autocast(device, torch.bfloat16):
        return encode(inputs).float()
