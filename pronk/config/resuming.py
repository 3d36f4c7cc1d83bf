"""Which changes of config a run's checkpoints can follow."""

from functools import reduce
from typing import Any

from pronk.config.checking import config_fields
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
    "algo.dueling",
    "connectors.",
    "model.",
)


def check_resumable(saved: Config, wanted: Config) -> None:
    """Refuses, by name, a change that the saved weights and optimizer state wouldn't fit."""
    keys = [key for key, _ in config_fields(type(saved.algo))]
    for key in (key for fixed in _FIXED for key in keys if key.startswith(fixed)):
        if (before := _value(saved, key)) != (after := _value(wanted, key)):
            raise InputError(
                f"{key} is {before} in this run and can't become {after}; "
                "set it back to resume, or use a new run directory"
            )


def _value(config: Config, key: str) -> Any:
    return reduce(lambda data, name: data[name], key.split("."), config.model_dump(mode="json"))
