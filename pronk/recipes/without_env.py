"""Lets a run that has only logged data be planned like any other."""

import os
from collections.abc import Mapping
from typing import Any

from pronk.config.dataset import NO_ENV
from pronk.config.env import EnvConfig
from pronk.data.spaces import EnvSpaces
from pronk.datasets.reading import is_dataset, read_dataset
from pronk.recipes.facts import Registration, Shared, Trial

_PREFIX = "dataset.path="


def with_dataset_as_setting(
    what: str | os.PathLike[str], overrides: Mapping[str, Any]
) -> tuple[str | os.PathLike[str], Mapping[str, Any]]:
    """Turns a WHAT that names a data set into its setting, for the `env.id` given or for none."""
    name = os.fspath(what)
    if not (name.startswith(_PREFIX) or is_dataset(name)):
        return what, overrides
    env_id = overrides.get("env.id", NO_ENV)
    return f"env.id={env_id}", {"dataset.path": name.removeprefix(_PREFIX), **overrides}


class DatasetInspector:
    """An `EnvInspector` that has only a data set's spaces to show."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._spaces: EnvSpaces | None = None

    def exists(self, env_id: str) -> bool:
        return env_id == NO_ENV

    def find(self, config: EnvConfig, also_suggest: list[str]) -> Registration:
        return Registration()

    def spaces(self, config: EnvConfig) -> EnvSpaces:
        self._spaces = self._spaces or read_dataset(self._path, None, config.ignore_parts).spaces
        return self._spaces

    def trial(self, config: EnvConfig) -> Trial:
        return Trial()

    def shared(self, config: EnvConfig) -> Shared:
        return "nothing"
