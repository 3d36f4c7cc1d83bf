"""Installs one layer of an image, at the versions in constraints.txt.

    python install.py cpu|cuda [EXTRA,...] | weights | pronk

With the build argument OFFLINE, the wheels in docker/wheels are the only source.
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

OFFLINE = ["--no-index", "--find-links=/wheels"] if os.environ.get("OFFLINE") else []
CPU_TORCH = OFFLINE or ["--index-url=https://download.pytorch.org/whl/cpu"]
WEIGHT_STORE = re.compile(r"(grpcio|protobuf|prometheus-client|typer)\b")


def install(layer: str, extras: str = "") -> None:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    needed = project["dependencies"]
    if layer == "pronk":
        _pip(*OFFLINE, "--no-deps", "--prefix=/opt/pronk", "--no-warn-script-location", ".")
    elif layer == "weights":
        _pip(*OFFLINE, *filter(WEIGHT_STORE.match, needed))
    else:
        for extra in filter(None, extras.split(",")):
            needed += project["optional-dependencies"][extra]
        if layer == "cpu":
            _pip(*CPU_TORCH, "--no-deps", "torch")
        _pip(*OFFLINE, *needed)
        _check_torch(layer)


def _pip(*arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint=constraints.txt"]
    subprocess.run([*command, *arguments], check=True)


def _check_torch(wanted: str) -> None:
    import torch

    if wanted != ("cuda" if torch.version.cuda else "cpu"):
        sys.exit(f"this image is for {wanted}, and the torch found for it is {torch.__version__}")


if __name__ == "__main__":
    install(*sys.argv[1:])
