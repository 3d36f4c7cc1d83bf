"""Checks that a config fits the number of agents that its environment has."""

from pronk.config.algo import ReplayConfig
from pronk.config.run import Config
from pronk.data.seats import sides_of
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError


def check_agents(config: Config, spaces: EnvSpaces) -> None:
    agents = len(spaces.agents)
    if config.self_play.enabled and agents < 2:
        raise InputError(
            f"self_play and stop.win_rate need a PettingZoo environment with two or more agents, "
            f"and {config.env.id} has one"
        )
    if config.self_play.enabled:
        sides_of(spaces.agents, config.self_play.sides)
    if agents > config.actors.envs_per_actor:
        raise InputError(
            f"each of the {agents} agents takes a column of a chunk, so actors.envs_per_actor "
            f"should be a multiple of {agents}"
        )
    if agents and (config.constraints or config.dataset.path):
        raise InputError("constraints and dataset.path are for single agents")
    if agents and config.has_clients:
        raise InputError("actors.clients is for single agents")
    if agents and isinstance(config.algo, ReplayConfig) and config.algo.hindsight:
        raise InputError("algo.hindsight is for single agents")
