"""Chooses the device that a rank trains on, and speeds up its encoders there."""

import torch
from torch import nn

from pronk.errors import InputError
from pronk.models.encoder import Encoder
from pronk.models.inputs import Inputs
from pronk.models.precision import encode_in_bfloat16


def choose_device(setting: str, local_rank: int = 0) -> torch.device:
    if setting != "cpu" and torch.cuda.is_available():
        if local_rank >= (gpus := torch.cuda.device_count()):
            raise InputError(
                f"each rank needs a GPU of its own, and this machine has {gpus}; "
                "lower learner.ranks, or set learner.device=cpu"
            )
        return torch.device("cuda", local_rank)
    if setting == "cuda":
        raise InputError(f"learner.device is cuda, and torch {torch.__version__} finds no GPU here")
    return torch.device("cpu")


def accelerate(
    algorithm: nn.Module, device: torch.device, *, bfloat16: bool, compiled: bool
) -> None:
    """Applies bfloat16 and `torch.compile`, if asked, to the observation encoders only."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if bfloat16:
        encode_in_bfloat16(algorithm, device)
    for module in algorithm.modules() if compiled else ():
        if isinstance(module, Encoder | Inputs):
            vars(module)["forward"] = torch.compile(module.forward)
