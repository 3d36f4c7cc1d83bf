"""The settings that a run can't have if its environments are in clients."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pronk.config.run import Config

REMOTE = "remote"
"""The `env.id` of a run that trains on whichever clients connect."""
_OWN_ENV_KEYS = {"id", "metrics", "concurrent", "step_timeout_seconds", "reset_timeout_seconds"}


def check_clients(config: "Config") -> None:
    """Raises ValueError for a setting that needs the environments to be in the actors."""
    is_remote = config.env.id == REMOTE
    cause = f"env.id={REMOTE}" if is_remote else "actors.clients"
    refused = {
        "actors.clients; start clients yourself": is_remote and config.actors.clients,
        "learning offline": config.is_offline,
        "reproducible=true, since timing decides whose steps are trained on": config.reproducible,
        "constraints": config.constraints,
        "evaluation during training; use pronk serve --follow": config.evaluation.is_on,
        "several env.tasks": config.env.task_names,
        "env.curriculum": config.env.curriculum,
        "self-play": config.self_play.enabled,
        "algo.hindsight": getattr(config.algo, "hindsight", False),
        "a strict bound on lag, since clients keep their own pace; set algo.max_lag=null": (
            config.algo.waits_for_slow_actors
        ),
    }
    if is_remote:
        given = config.env.model_dump(exclude_defaults=True).keys() - _OWN_ENV_KEYS
        refused |= {
            f"env.{key}, since clients make the environments": True for key in sorted(given)
        }
    for what, is_set in refused.items():
        if is_set:
            raise ValueError(f"{cause} can't be combined with {what}")
