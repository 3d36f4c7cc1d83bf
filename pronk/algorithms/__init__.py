"""The algorithms. The services know them only through `Algorithm`."""

from pronk.algorithms.impala import Impala
from pronk.algorithms.interface import Algorithm
from pronk.config.run import Config
from pronk.spaces import Spaces

_ALGORITHMS = {"impala": Impala}


def build_algorithm(config: Config, spaces: Spaces) -> Algorithm:
    """The algorithm that `algo.name` names, with a new network."""
    return _ALGORITHMS[config.algo.name](config.algo, config.model, spaces)
