"""Which settings may change when a run is resumed, and which it keeps."""

from collections.abc import Sequence

from pronk.config.callables import unimportable_names
from pronk.config.checking import settings_by_key
from pronk.config.layers import Layer, nested
from pronk.config.run import Config
from pronk.errors import InputError

_FIXED = (
    "algo.name",  # First, since it decides what other keys there are.
    "seed",
    "env.tasks",
    "constraints",
    "env.id",
    "env.policies",
    "env.policy_per_role",
    "env.atari.frame_size",
    "env.atari.frame_stack",
    "env.atari.full_action_space",
    "algo.optimizer",
    "connectors.",
    "model.",
)
_KEPT = (
    "model.",
    "algo.optimizer",
    "env.use_action_masks",
    "env.concurrent",
    "env.policy_per_role",
    "env.atari.sticky_actions",
)


def kept_settings(saved: Config, layers: Sequence[Layer]) -> Layer:
    """Returns the settings that a run's weights depend on, except those that the user has given.

    A preset or a default may have changed since the run began, and the same command must resume it.
    """
    given = [layer for layer in layers if layer.kind in ("file", "override")]
    prefixes = (*_KEPT, *(f"algo.{name}" for name in saved.algo.fixed_on_resume))
    kept = {
        key: value
        for key, value in settings_by_key(saved).items()
        if key.startswith(prefixes) and not any(layer.sets(key) for layer in given)
    }
    return Layer("run", "", nested(kept))


def check_resumable(saved: Config, wanted: Config) -> None:
    """Refuses a change that the saved weights or optimizer state would not fit, naming its key."""
    old, new = settings_by_key(saved), settings_by_key(wanted)
    old["env.tasks"], new["env.tasks"] = saved.env.task_names, wanted.env.task_names
    old["constraints"], new["constraints"] = [*saved.constraints], [*wanted.constraints]
    prefixes = (*_FIXED, *(f"algo.{name}" for name in saved.algo.fixed_on_resume))
    for key in (key for fixed in prefixes for key in old if key.startswith(fixed)):
        # A script's or a notebook's class may have been renamed, or moved to a module.
        if (before := old[key]) != (after := new[key]) and not any(unimportable_names(before)):
            raise InputError(
                f"{key} is {before} in this run and can't become {after}; "
                "set it back to resume, or use a new run directory"
            )
