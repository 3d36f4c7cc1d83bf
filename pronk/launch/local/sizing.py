"""Divides this machine's CPUs among the learner and the actors, and sizes a run for a GPU."""

import math
from collections.abc import Collection
from typing import NamedTuple

from pronk.config.run import Config
from pronk.data.layouts import has_pixels
from pronk.data.spaces import Spaces

_LARGEST_GPU_BATCH_STEPS = 4096
_PREFERRED_LAG = 8
"""Learning per step falls as lag grows, so beyond this the batch grows instead."""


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


def fit_to_gpu(
    config: Config, spaces: Spaces, cpus: int, most_actors: int, kept: Collection[str]
) -> tuple[Config, Sizing]:
    """Gives the CPUs to actors, and raises the batch and the lag until all of them can work.

    The settings whose keys are in `kept` don't change. Nor does the lag of an algorithm that drops
    stale chunks, or any setting of a run without images, which a GPU does little to speed up.
    """
    if not has_pixels(spaces, config.model.detect_layouts):
        return config, fit_to_cpus(config, spaces, cpus)
    algo, ranks = config.algo, config.learner.ranks
    # Each rank launches updates on one CPU and receives chunks on another.
    reserved = max(2 * ranks, cpus // 8)
    learner_threads = config.learner.threads or max(ranks, reserved // 2)
    if config.actors.count == 0:
        return config, Sizing(0, 1, learner_threads)
    spare = cpus if algo.is_synchronous else max(1, cpus - max(reserved, learner_threads))
    wanted = config.actors.count or min(max(spare, ranks), most_actors)

    def lag_needed(batch_steps: int) -> int:
        """The lag at which every actor has credit while the learner trains on a batch."""
        return math.ceil(wanted * config.actors.envs_per_actor * algo.unroll_steps / batch_steps)

    may_lag = "algo.max_lag" not in kept and not algo.waits_for_slow_actors
    most_lag = max(algo.max_lag, _PREFERRED_LAG) if may_lag else max(algo.max_lag, 1)
    batch, largest = algo.batch_steps, _LARGEST_GPU_BATCH_STEPS * ranks
    while "algo.batch_steps" not in kept and lag_needed(batch) > most_lag and 2 * batch <= largest:
        batch *= 2
    lag = algo.max_lag
    if may_lag:
        lag = max(lag, int(min(lag_needed(batch), algo.lag_limit - 1)))
    sized = algo.model_copy(update={"batch_steps": batch, "max_lag": lag})
    config = config.model_copy(update={"algo": sized})
    actors = config.actors.count or max(1, min(wanted, config.most_busy_actors))
    return config, Sizing(actors, max(1, spare // actors), learner_threads)
