"""Finds the class of the algorithm that a config names."""

import importlib
from typing import Any, cast

from pronk.algorithms.interface import Algorithm
from pronk.config.algorithms import BUILT_IN
from pronk.config.importing import find
from pronk.config.run import Config


def algorithm_class(config: Config) -> type[Algorithm[Any]]:
    """Returns the class that `algo.name` names: a user's `module:Class`, or a built-in one.

    A built-in algorithm is the class in NAME.py whose `Config` is the one in NAME_config.py.
    """
    name = config.algo.name
    if name not in BUILT_IN:
        return cast(type[Algorithm[Any]], find("algo.name", name))
    defined = vars(importlib.import_module(f"pronk.algorithms.{name}")).values()
    (found,) = (x for x in defined if getattr(x, "Config", None) is BUILT_IN[name])
    return cast(type[Algorithm[Any]], found)
