"""`pronk.evaluate`: plays a saved policy in the caller's process."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

from pronk.acting.evaluation import describe_cuts
from pronk.analysis import report
from pronk.analysis.playing import load_opponents
from pronk.config.bounds import check_overrides
from pronk.config.callables import callers_objects
from pronk.errors import InputError
from pronk.policy import load_policy
from pronk.runs.records import Report

log = logging.getLogger(__name__)


def evaluate(
    run_dir: str | os.PathLike[str],
    env: str | Callable[..., Any] | None = None,
    episodes: int = 10,
    *,
    overrides: Mapping[str, Any] | None = None,
    checkpoint: str = "newest",
    deterministic: bool = False,
    seed: int = 0,
    first_env_index: int = 0,
    opponent: str | os.PathLike[str] | Callable[..., Any] | None = None,
) -> Report:
    """Plays new episodes, and returns `return_mean`, `return_std`, `returns` and more.

    Args:
        run_dir: a folder or a URL.
        env: an environment's id, class or function. By default, the run's own.
        episodes: how many to play. With several tasks, it is rounded up to give each as many.
        overrides: changes to the `env` section, or the user's own classes again, by dotted key.
        checkpoint: `newest`, `best` or a checkpoint's name.
        deterministic: take the most likely action instead of sampling.
        seed: the seed of the environments and of the sampled actions.
        first_env_index: the first `env_index` for a factory with that parameter.
        opponent: with several agents, who plays the other sides: a run directory, `random`, a
            `function(observation, info)` or `self`. By default, a self-play run's fixed opponents.

    Raises:
        InputError: an argument, the environment or the run directory is at fault.
    """
    for name, value, least in (("episodes", episodes, 1), ("seed", seed, 0)):
        if not hasattr(value, "__index__") or value < least:
            raise InputError(f"{name} should be a whole number of at least {least}, not {value!r}")
    check_overrides(overrides)
    changes = {**(overrides or {}), **({} if env is None else {"env.id": env})}
    # The environment may change the working directory.
    with callers_objects() as objects, chdir(Path.cwd()):
        policy = load_policy(run_dir, checkpoint, changes)
        names = [os.fspath(objects.named(opponent, "self_play.opponents"))] if opponent else None
        found = report.evaluate(
            policy,
            episodes,
            seed=seed,
            deterministic=deterministic,
            first_index=first_env_index,
            opponents=load_opponents(policy, names),
        )
    if found["cut_episodes"]:
        cuts = found["cut_episodes"], found["episodes"], found["max_episode_steps"]
        log.warning("%s", describe_cuts(*cuts))
    return Report(found)
