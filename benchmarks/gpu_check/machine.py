"""Describes the machine, and fails if torch can't use the device that is its argument."""

import os
import platform
import shutil
import subprocess
import sys
from importlib import metadata

import torch

import pronk
from pronk.errors import InputError
from pronk.host.resources import usable_cpus, usable_memory
from pronk_learner.training.device import choose_device, describe_device

_PACKAGES = "onnxruntime", "ale-py", "numpy", "grpcio"
_GPU_QUERY = "--query-gpu=name,driver_version,memory.total,memory.used,compute_cap"


def main(setting: str) -> None:
    commit = _output("git", "describe", "--always", "--dirty")
    print(f"Pronk {pronk.__version__}, commit {commit}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    print(f"{usable_cpus()} usable CPUs, {usable_memory() / 2**30:.0f} GiB of memory")
    print(f"CPU instructions: {torch.backends.cpu.get_cpu_capability()}")
    print(f"torch {torch.__version__}, CUDA {torch.version.cuda}")
    print(", ".join(f"{name} {metadata.version(name)}" for name in _PACKAGES))
    print(f"g++: {_output('g++', '-dumpfullversion')}")
    print(f"nvidia-smi: {_output('nvidia-smi', _GPU_QUERY, '--format=csv')}")
    for name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"):
        print(f"{name}: {os.environ.get(name, 'not set')}")
    try:
        device = choose_device(setting)
    except InputError as error:
        sys.exit(str(error))
    # This fails if torch has no kernels for the GPU's architecture.
    torch.ones(2, 2, device=device).square().sum().item()
    print(f"torch {torch.__version__} runs on {describe_device(device)}")


def _output(*command: str) -> str:
    if not shutil.which(command[0]):
        return "not found"
    done = subprocess.run(command, capture_output=True, text=True)
    return (done.stdout or done.stderr).strip()


if __name__ == "__main__":
    main(sys.argv[1])
