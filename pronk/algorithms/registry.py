"""Finds the class of the algorithm that a config names."""

from typing import Any, cast

from pronk.algorithms.a3c import A3C
from pronk.algorithms.appo import Appo
from pronk.algorithms.dqn import Dqn
from pronk.algorithms.impala import Impala
from pronk.algorithms.interface import Algorithm
from pronk.algorithms.ppo import Ppo
from pronk.config.importing import find
from pronk.config.run import Config

_BUILT_IN: dict[str, type[Algorithm[Any]]] = {
    "impala": Impala,
    "appo": Appo,
    "ppo": Ppo,
    "a3c": A3C,
    "dqn": Dqn,
}


def algorithm_class(config: Config) -> type[Algorithm[Any]]:
    """The one that `algo.name` names."""
    name = config.algo.name
    return _BUILT_IN.get(name) or cast(type[Algorithm[Any]], find("algo.name", name))
