"""Divides this machine's CPUs among the learner and the actors."""

from typing import NamedTuple

from pronk.config.run import Config
from pronk.data.layouts import has_pixels
from pronk.data.spaces import Spaces


class Sizing(NamedTuple):
    actors: int
    actor_threads: int
    learner_threads: int


def fit_to_cpus(config: Config, spaces: Spaces, cpus: int) -> Sizing:
    """Fills in whichever of `actors.count` and `learner.threads` the config leaves open."""
    has_images = has_pixels(spaces, config.model.detect_layouts)
    # Training convolutions costs about as much as acting. A small MLP gains nothing from threads.
    learner_threads = config.learner.threads or (max(1, cpus // 2) if has_images else 1)
    spare = max(1, cpus - max(learner_threads, config.learner.ranks))
    if config.actors.count == 0:
        return Sizing(0, 1, config.learner.threads or (cpus if has_images else 1))
    if config.algo.is_synchronous:  # Actors and the learner take turns, so each gets all CPUs.
        learner_threads, spare = (
            config.learner.threads or (cpus if has_images else 1),
            cpus,
        )
    # One extra actor uses the CPU time in which the learner is idle.
    wanted = max(min(spare + 1, cpus), config.learner.ranks)
    actors = config.actors.count or max(1, min(wanted, config.most_busy_actors))
    actor_threads = max(1, spare // actors) if has_images else 1
    return Sizing(actors, actor_threads, learner_threads)
