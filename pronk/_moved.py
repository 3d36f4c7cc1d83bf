"""Keeps the modules that have moved since the first release importable by their old names."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "agent": "acting.agent",
    "algorithms.priorities": "algorithms.replay.priorities",
    "batch": "data.batch",
    "chunk": "data.chunk",
    "columns": "data.columns",
    "curves": "analysis.curves",
    "distributions": "models.distributions",
    "evaluation": "analysis.report",
    "models.q_network": "algorithms.dqn_network",
    "nesting": "data.nesting",
    "plotting": "analysis.plotting",
    "ranks": "data.ranks",
    "spaces": "data.spaces",
    "tensors": "data.tensors",
    "video": "analysis.video",
    "weights": "models.weights",
}


class MovedModules:
    """An import hook that resolves a module's old name to the same module as its new name."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, inner = name.partition(".")
        is_moved = package == "pronk" and inner in MOVED
        return ModuleSpec(name, self) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new_name = MOVED[module.__name__.removeprefix("pronk.")]
        sys.modules[module.__name__] = importlib.import_module(f"pronk.{new_name}")
