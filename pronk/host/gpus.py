"""Whether this machine has a GPU, and whether torch can use it."""

import os
import warnings
from pathlib import Path

# NVIDIA's driver, then WSL's, ROCm's and Jetson's.
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd", "/dev/nvgpu", "/dev/nvhost-ctrl-gpu")
# WSL's and ROCm's files also exist on many laptops that have no GPU to train on.
_NVIDIA_FILES = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1")
OLDEST_DRIVERS = {"12": 525, "13": 580}
"""The oldest NVIDIA driver for each major version of CUDA."""


def may_have_gpu() -> bool:
    """Whether a GPU's driver is there. This doesn't import torch."""
    return any(Path(file).exists() for file in _DRIVER_FILES)


def count_usable_gpus() -> int:
    import torch

    with warnings.catch_warnings(action="ignore"):  # `why_gpu_is_unusable` says it more plainly.
        return torch.cuda.device_count() if torch.cuda.is_available() else 0


def name_usable_gpus() -> list[str]:
    import torch

    return [torch.cuda.get_device_name(index) for index in range(count_usable_gpus())]


def why_gpu_is_unusable() -> str | None:
    """Explains why torch can't use an NVIDIA GPU that is present, and not hidden on purpose."""
    import torch

    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or not any(Path(file).exists() for file in _NVIDIA_FILES) or count_usable_gpus():
        return None
    if not torch.version.cuda:
        return f"torch {torch.__version__} is built without CUDA; install a CUDA build of it"
    try:
        torch.cuda.init()
    except RuntimeError as error:
        cause = str(error).partition(" Please ")[0].strip().rstrip(".")
    else:
        cause = "it finds no device"
    driver = OLDEST_DRIVERS.get(torch.version.cuda.partition(".")[0])
    needs = f", which needs NVIDIA driver {driver} or newer" if driver else ""
    return f"torch {torch.__version__} is built for CUDA {torch.version.cuda}{needs}: {cause}"
