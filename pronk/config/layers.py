"""A config as layers of settings, so that each value can be traced to what set it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pronk.config.bounds import MAX_DEPTH, too_deep

Kind = Literal["preset", "rule", "run", "file", "override", "plan"]


class Layer(NamedTuple):
    """Some settings, as nested mappings. They replace those of earlier layers."""

    kind: Kind
    note: str
    """The name of the preset or file, or else the reason for the settings."""
    settings: Mapping[str, Any]

    @property
    def origin(self) -> str:
        return f"{self.kind}: {self.note}" if self.note else self.kind

    def sets(self, key: str) -> bool:
        """Whether it gives a value to the dotted `key`."""
        inner: Any = self.settings
        for name in key.split("."):
            if not isinstance(inner, Mapping) or name not in inner:
                return False
            inner = inner[name]
        return True


def combined(layers: Iterable[Layer]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for layer in layers:
        _merge(data, layer.settings)
    return data


def last_to_set(key: str, layers: Sequence[Layer]) -> Layer | None:
    """Returns the layer whose value `key` has, or None if it has its default."""
    return next((layer for layer in reversed(layers) if layer.sets(key)), None)


def nested(settings: Mapping[Any, Any]) -> dict[str, Any]:
    """Returns a copy in which dotted keys have become nested mappings.

    Only top-level keys are split, since those in `env.kwargs` may contain dots of their own.
    """
    data: dict[str, Any] = {}
    for key, value in settings.items():
        name, *inner = str(key).split(".")
        if len(inner) >= MAX_DEPTH:
            raise too_deep(f"the key {name}")
        for part in reversed(inner):
            value = {part: value}
        _merge(data, {name: value})
    return data


def merged(data: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy of a config's plain data with `changes`, whose keys may be dotted."""
    result: dict[str, Any] = {}
    _merge(result, data)
    _merge(result, nested(changes))
    return result


def leaf_keys(data: Mapping[Any, Any]) -> Iterator[str]:
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{inner}" for inner in leaf_keys(value))
        else:
            yield str(key)


def _merge(data: dict[str, Any], changes: Mapping[Any, Any]) -> None:
    for name, value in changes.items():
        is_section = isinstance(data.get(name), dict)
        if isinstance(value, Mapping):
            if not is_section:
                data[name] = {}
            _merge(data[name], value)
        elif value is not None or not is_section:  # In YAML, an empty section is null.
            data[name] = value
