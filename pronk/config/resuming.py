"""Checks which settings may change when a run is resumed."""

from pronk.config.checking import settings_by_key
from pronk.config.run import Config
from pronk.errors import InputError

_FIXED = (
    "algo.name",  # First, since it decides what other keys there are.
    "seed",
    "env.id",
    "env.atari.frame_size",
    "env.atari.frame_stack",
    "env.atari.full_action_space",
    "algo.optimizer",
    "connectors.",
    "model.",
)


def check_resumable(saved: Config, wanted: Config) -> None:
    """Refuses a change that the saved weights or optimizer state would not fit, naming its key."""
    old, new = settings_by_key(saved), settings_by_key(wanted)
    prefixes = (*_FIXED, *(f"algo.{name}" for name in saved.algo.fixed_on_resume))
    for key in (key for fixed in prefixes for key in old if key.startswith(fixed)):
        if (before := old[key]) != (after := new[key]):
            raise InputError(
                f"{key} is {before} in this run and can't become {after}; "
                "set it back to resume, or use a new run directory"
            )
