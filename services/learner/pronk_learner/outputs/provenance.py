"""The software versions and hardware that each incarnation records in the run directory."""

import platform
import re
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil
import torch

import pronk
from pronk.config.run import Config
from pronk.host.resources import usable_cpus

_PACKAGES = ("numpy", "gymnasium", "ale-py", "mujoco", "grpcio")


def provenance(config: Config, device: torch.device) -> dict[str, Any]:
    versions = {"pronk": pronk.__version__, "python": platform.python_version()}
    versions["torch"] = str(torch.__version__)
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return {
        "started_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": config.seed,
        "versions": versions,
        "hardware": {
            "host": platform.node(),
            "system": f"{platform.system()} {platform.release()} {platform.machine()}",
            "processor": _processor(),
            "cores": usable_cpus(),
            "memory_bytes": psutil.virtual_memory().total,
            "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        },
    }


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor()
