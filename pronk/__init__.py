"""Pronk: a distributed reinforcement-learning trainer."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from pronk.errors import InputError, PronkError, RunError, RunFinished

if TYPE_CHECKING:
    from pronk import returns
    from pronk.analysis.evaluating import evaluate
    from pronk.launch.local.callbacks import Callback, Run
    from pronk.launch.local.training import train
    from pronk.policy import Policy, load_policy
    from pronk.remote.client import Client, connect
    from pronk.runtime.security import Security

__version__ = "0.2.0"
__all__ = [
    "Callback",
    "Client",
    "InputError",
    "Policy",
    "PronkError",
    "Run",
    "RunError",
    "RunFinished",
    "Security",
    "connect",
    "evaluate",
    "load_policy",
    "returns",
    "train",
]

# ONNX Runtime reads this when it is imported. Without it, it uploads usage events to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# These load on first use, since most of them need torch, which takes seconds to import.
_LAZY_IMPORTS = {
    "Callback": "pronk.launch.local.callbacks",
    "Client": "pronk.remote.client",
    "Policy": "pronk.policy",
    "Run": "pronk.launch.local.callbacks",
    "Security": "pronk.runtime.security",
    "connect": "pronk.remote.client",
    "evaluate": "pronk.analysis.evaluating",
    "load_policy": "pronk.policy",
    "train": "pronk.launch.local.training",
}


def __getattr__(name: str) -> Any:
    if name == "returns":
        return importlib.import_module("pronk.returns")
    if name in _LAZY_IMPORTS:
        return getattr(importlib.import_module(_LAZY_IMPORTS[name]), name)
    raise AttributeError(f"module 'pronk' has no attribute {name!r}")
