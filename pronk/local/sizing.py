"""Shares this machine's cores among the learner and the actors."""

from typing import NamedTuple

from pronk.config.run import Config
from pronk.data.spaces import Spaces


class Sizing(NamedTuple):
    actors: int
    actor_threads: int
    learner_threads: int


def fit_to_cores(config: Config, spaces: Spaces, cores: int) -> Sizing:
    """Fills in whichever of `actors.count` and `learner.threads` the config leaves open."""
    # Training convolutions costs about as much as acting. A small MLP gains nothing from threads.
    learner_threads = config.learner.threads or (max(1, cores // 2) if spaces.has_images else 1)
    spare = max(1, cores - max(learner_threads, config.learner.ranks))
    if config.actors.count == 0:
        return Sizing(0, 1, config.learner.threads or (cores if spaces.has_images else 1))
    if config.algo.is_synchronous:  # The actors and the learner take turns, so each gets them all.
        learner_threads, spare = (
            config.learner.threads or (cores if spaces.has_images else 1),
            cores,
        )
    # One more actor takes up the time for which the learner waits.
    wanted = max(min(spare + 1, cores), config.learner.ranks)
    actors = config.actors.count or max(1, min(wanted, config.most_busy_actors))
    actor_threads = max(1, spare // actors) if spaces.has_images else 1
    return Sizing(actors, actor_threads, learner_threads)
