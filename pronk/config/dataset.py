"""The `dataset` section, and the settings that a run with logged data can't have."""

from typing import TYPE_CHECKING

from pronk.config.algo import ReplayConfig
from pronk.config.algorithms import BUILT_IN
from pronk.config.section import Section, Whole

if TYPE_CHECKING:
    from pronk.config.run import Config

NO_ENV = "none"
"""The `env.id` of a run that has only logged data."""
_OFFLINE_ALGORITHMS = "bc", "sac", "dqn"


class DatasetConfig(Section):
    """Logged episodes to learn from."""

    path: str = ""
    """A Minari data set's folder, or a Parquet or CSV table of steps. It may be a URL."""
    offline: bool = False
    """Collect no steps, and use any environment only for evaluation."""
    warmup_updates: Whole = 3000
    """Beside an environment, the updates on logged steps that come before the first real step."""


def check_dataset(config: "Config") -> None:
    """Raises ValueError if the settings can't apply to logged data, or need some."""
    name = config.algo.name
    if not config.dataset.path:
        if config.is_offline:
            cause = "dataset.offline" if config.has_env else f"env.id={NO_ENV}"
            raise ValueError(f"{'algo.name=bc' if name == 'bc' else cause} needs dataset.path")
        return
    if config.is_offline and name in BUILT_IN and name not in _OFFLINE_ALGORITHMS:
        raise ValueError(
            f"{name} needs new steps of its own policy; to learn offline, set algo.name to "
            f"{', '.join(_OFFLINE_ALGORITHMS)} or your own"
        )
    refused = {
        "learner.ranks above 1": config.learner.ranks > 1,
        "several env.tasks": config.env.task_names,
        "a recurrent model.core; try the frame_stack connector": config.model.core.name != "none",
        "your own action connector": any(":" in x.name for x in config.connectors.actions),
        "constraints, except beside an environment with an algorithm that doesn't replay": (
            config.constraints and (config.is_offline or isinstance(config.algo, ReplayConfig))
        ),
    }
    for what, is_set in refused.items():
        if is_set:
            raise ValueError(f"dataset.path can't be combined with {what}")
    if not config.has_env and (config.evaluation.is_on or config.stop.goals):
        raise ValueError("evaluation and goals need an environment; set env.id")
