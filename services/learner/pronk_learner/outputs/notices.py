"""Warnings about a run that would otherwise seem to have gone well."""

import logging

from pronk.config.algo import AlgoConfig
from pronk.config.run import Config
from pronk.runs.progress import Progress

log = logging.getLogger(__name__)


def warn_of_ended_schedules(config: Config, before: Config, saved: Progress) -> None:
    """Warns if a resumed run starts past a schedule's last point, or is extended beyond it."""
    for key, schedule in config.algo.schedules().items():
        if not isinstance(schedule, tuple) or len(schedule) == 1:
            continue
        end, value = schedule[-1]
        was_enough = before.stop.steps is not None and before.stop.steps <= end
        is_extended = was_enough and (config.stop.steps is None or config.stop.steps > end)
        if saved.env_steps >= end or is_extended:
            effect = ", so nothing more will be learned" if key == "lr" and not value else ""
            log.warning(
                f"the schedule of algo.{key} ends at {end:,} steps, and this run goes on past it "
                f"from {saved.trained_steps:,}. Beyond its end it stays at {value:g}{effect}; "
                f"set algo.{key} to change that"
            )


def warn_if_no_update(algo: AlgoConfig, start: Progress, end: Progress, skipped: int) -> None:
    """Warns, with the likely reason, if this incarnation made no gradient update."""
    if end.updates > start.updates:
        return
    steps = end.env_steps - start.env_steps
    if skipped:
        reason = "every loss or gradient was not finite"
    elif not steps:
        reason = "no actor sent any steps in time; raise stop.seconds, or lower algo.unroll_steps"
    elif end.batches == start.batches:
        reason = (
            f"it got {steps:,} steps, and a batch needs {algo.batch_steps:,}; lower "
            "algo.batch_steps, or train for longer"
        )
    elif (needed := getattr(algo, "replay_start_steps", 0)) and steps < needed + algo.batch_steps:
        reason = (
            f"it got {steps:,} steps, and updates begin at {needed:,}; lower "
            "algo.replay_start_steps, or train for longer"
        )
    else:
        reason = f"{algo.name} made no minibatch from its {steps:,} steps; train for longer"
    since = " since it resumed" if start.env_steps else ""
    log.warning("the run made no update%s: %s", since, reason)
