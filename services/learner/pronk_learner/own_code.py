"""Whether a config brings code other than Pronk's into the learner."""

from pronk.acting.player import users_components
from pronk.config.algorithms import BUILT_IN
from pronk.config.importing import is_traceable
from pronk.config.run import Config


def is_built_in(config: Config) -> bool:
    """Whether the learner runs none of the user's code, which may do anything on each call."""
    model = config.model
    encoders = (x.encoder for x in (model, *model.parts.values()))
    components = (model.core, *encoders, *config.connectors.batch)
    return config.algo.name in BUILT_IN and not any(":" in x.name for x in components)


def is_declared_traceable(config: Config) -> bool:
    """Whether all the user's code in the learner, if it has any, does the same on each call."""
    if any(":" in x.name for x in config.connectors.batch):
        return False
    trained = [x for x in users_components(config) if not x[0].startswith("connectors.")]
    return all(is_traceable(key, name) for key, name in trained)


def runs_only_own_code(config: Config) -> bool:
    """Whether the learner's process holds no object of the user's or of a tracker's."""
    connectors = (*config.connectors.observations, *config.connectors.actions)
    has_others = config.metrics.trackers or any(":" in x.name for x in connectors)
    return is_built_in(config) and not has_others
