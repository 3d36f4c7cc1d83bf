"""Installs one layer of an image, at the versions in constraints.txt.

    python install.py packages [EXTRA,...] | torch cpu|cuda|cuda12 | weights | pronk

With the build argument OFFLINE, the wheels in docker/wheels are the only source.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

OFFLINE = ["--no-index", "--find-links=/wheels"] if os.environ.get("OFFLINE") else []
TORCH_INDEXES = {
    "cpu": ["--index-url=https://download.pytorch.org/whl/cpu"],
    "cuda": [],
    "cuda12": ["--index-url=https://download.pytorch.org/whl/cu126"],
}
TORCH = re.compile(r"torch\b")
WEIGHT_STORE = re.compile(r"(grpcio|protobuf|prometheus-client|typer)\b")
# A user's image needs this to build a package offline. It is the version that torch asks for.
SETUPTOOLS = "setuptools>=77.0.3"


def install(layer: str, argument: str = "") -> None:
    if layer == "pronk":
        _pip(*OFFLINE, "--no-deps", "--prefix=/opt/pronk", "--no-warn-script-location", ".")
    elif layer == "weights":
        _pip(*OFFLINE, *filter(WEIGHT_STORE.match, _requirements("")))
    elif layer == "packages":
        _pip(*OFFLINE, SETUPTOOLS, *(x for x in _requirements(argument) if not TORCH.match(x)))
    elif layer == "torch":
        _install_torch(argument)
        _pip(*OFFLINE, *_requirements("data"))  # A slim actor never reads a data set.
    else:
        sys.exit(__doc__)


def _requirements(extras: str) -> list[str]:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    needed = project["dependencies"]
    for extra in filter(None, extras.split(",")):
        needed += project["optional-dependencies"][extra]
    return needed


def _install_torch(device: str) -> None:
    if device not in TORCH_INDEXES:
        sys.exit(f"DEVICE should be one of {', '.join(TORCH_INDEXES)}, not {device!r}")
    _pip(*(OFFLINE or TORCH_INDEXES[device]), "--no-deps", "torch")
    _pip(*OFFLINE, "torch")

    import torch

    found = f"cuda{torch.version.cuda}" if torch.version.cuda else "cpu"
    if not found.startswith(device):
        sys.exit(f"this image is for {device}, and the torch found for it is {torch.__version__}")
    if device != "cpu":
        _install_compiler()


def _install_compiler() -> None:
    """For `torch.compile`, Triton builds a Python extension that launches each kernel."""
    if shutil.which("g++"):
        return
    if OFFLINE or not shutil.which("apt-get"):
        print("this image has no compiler; for learner.compile, choose a BASE that has g++")
        return
    # Debian's own Python has its headers in a separate package.
    packages = ["g++", *["python3-dev"] * (sys.base_prefix == "/usr")]
    subprocess.run(["apt-get", "update"], check=True)
    subprocess.run(["apt-get", "install", "-y", "--no-install-recommends", *packages], check=True)
    subprocess.run(["apt-get", "clean"], check=True)


def _pip(*arguments: str) -> None:
    flags = "--quiet", "--no-cache-dir", "--disable-pip-version-check"
    command = [sys.executable, "-m", "pip", "install", *flags, "--constraint=constraints.txt"]
    subprocess.run([*command, *arguments], check=True)


if __name__ == "__main__":
    install(*sys.argv[1:])
