"""Reads a config from a preset or a file, with overrides on top."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pronk.config.algorithms import algorithm_name
from pronk.config.bounds import MAX_BYTES, MAX_DEPTH, check_bounds, check_overrides, too_deep
from pronk.config.checking import config_fields, validate_config
from pronk.config.run import Config
from pronk.config.saved import as_saved
from pronk.config.yaml_text import format_yaml, parse_yaml
from pronk.errors import InputError, suggest

_PRESETS = Path(__file__).parent / "presets"


def presets() -> dict[str, str]:
    """Returns each preset's description, which is the first line of its file, by name."""
    return {
        path.stem: path.read_text().partition("\n")[0].removeprefix("# ")
        for path in sorted(_PRESETS.glob("*.yaml"))
    }


def is_config_source(what: str) -> bool:
    """Whether `what` is meant as a preset or a file, and so not as an environment's id."""
    path = Path(what)
    return what in presets() or path.suffix in (".yaml", ".yml", ".json") or path.is_file()


def load_config(what: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """Loads the preset or file `what` and applies `overrides`, whose keys may be dotted."""
    if what in presets():
        return _build_config({"preset": what}, what, overrides)
    return _build_config(read_document(what), what, overrides)


def read_document(source: str | Path) -> dict[str, Any]:
    """Returns a config file's keys and values as they are written."""
    what, path = str(source), Path(source)
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        near = [*presets(), *map(str, path.parent.glob("*.y*ml"))]
        raise InputError(f"there is no preset or file {what!r}{suggest(what, near)}") from None
    except OSError as error:
        raise InputError(f"can't read {what}: {error.strerror}") from None
    return _document(text, what)


def chosen_keys(
    what: str | None, overrides: Mapping[str, Any], general_presets: Collection[str]
) -> set[str]:
    """Returns the dotted keys that the overrides, the file or the preset `what` give values to.

    Presets that it extends count too, as far as the first of the `general_presets`.
    """
    keys = {*_leaf_keys(overrides)}
    while what and what not in general_presets:
        path = _PRESETS / f"{what}.yaml" if what in presets() else Path(what)
        if not path.is_file():  # A pipe can't be read twice, so any key may have been chosen.
            return {key for key, _ in config_fields()}
        document = _document(path.read_bytes(), what)
        what = str(document.pop("preset", None) or "").lower()
        keys.update(_leaf_keys(document))
    return keys


def parse_config(
    text: str | bytes, source: str, overrides: Mapping[str, Any] | None = None
) -> Config:
    """Parses config text that a run has saved or sent. `source` names the text in errors."""
    return _build_config(as_saved(_document(text, source)), source, overrides)


def _document(text: str | bytes, source: str) -> dict[str, Any]:
    document = parse_yaml(text, source) or {}
    if not isinstance(document, dict):
        raise InputError(f"{source} should hold keys and values, like 'env: {{id: CartPole-v1}}'")
    return document


def _build_config(
    document: dict[str, Any], source: str, overrides: Mapping[str, Any] | None
) -> Config:
    check_overrides(overrides)
    preset = document.pop("preset", None)
    preset = preset.lower() if isinstance(preset, str) else preset
    changes: list[dict[str, Any]] = [{}, {}]
    if twice := [key for key, n in Counter(_leaf_keys(document)).items() if n > 1]:
        raise InputError(f"{source}: found duplicate key {twice[0]!r}, once with dots in it")
    _merge(changes[0], document)
    _merge(changes[1], overrides or {})
    sections = [change.get("algo") for change in changes]
    named = [algorithm_name(x) for x in sections if isinstance(x, dict) and "name" in x]
    if named and f"{preset}-{named[-1]}" in presets():  # The same task, tuned for that algorithm.
        preset = f"{preset}-{named[-1]}"

    data = _preset_data(preset, source)
    for change, section in zip(changes, sections, strict=True):
        if isinstance(section, dict) and "name" in section:
            _drop_other_algorithm(data, algorithm_name(section))
        _merge(data, change, dotted=False)
    check_bounds(data, source)
    return validate_config(data)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Reads `KEY=VALUE` arguments. A value is YAML, unless its key takes plain text."""
    plain = {key for key, field in config_fields() if field.annotation is str}
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (key and equals and text):
            raise InputError(f"{assignment!r} should be KEY=VALUE, like algo.lr=3e-4")
        overrides[key] = text if key in plain else parse_yaml(text, f"the value of {key}")
    return overrides


def format_config(config: Config) -> str:
    """The complete config as YAML, which `load_config` reads back the same."""
    return format_yaml(config.model_dump(mode="json"))


def _preset_data(name: object, source: str) -> dict[str, Any]:
    """Returns a preset's settings, merged over those of the preset that it extends."""
    if name is None:
        return {}
    if str(name) not in presets():
        raise InputError(f"{source}: unknown preset {name!r}{suggest(str(name), presets())}")
    own = parse_yaml((_PRESETS / f"{name}.yaml").read_bytes(), str(name))
    data = _preset_data(own.pop("preset", None), source)
    _drop_other_algorithm(data, algorithm_name(own.get("algo")))
    _merge(data, own)
    return data


def _drop_other_algorithm(data: dict[str, Any], name: str) -> None:
    """Drops another algorithm's settings, except the discount, which belongs to the task."""
    if isinstance(section := data.get("algo"), dict) and algorithm_name(section) != name:
        data["algo"] = {key: value for key, value in section.items() if key == "gamma"}


def _leaf_keys(data: Mapping[Any, Any]) -> Iterator[str]:
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{inner}" for inner in _leaf_keys(value))
        else:
            yield str(key)


def merged(data: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy of a config's plain data with `changes`, whose keys may be dotted."""
    result: dict[str, Any] = {}
    _merge(result, data, dotted=False)
    _merge(result, changes)
    return result


def _merge(data: dict[str, Any], changes: Mapping[Any, Any], *, dotted: bool = True) -> None:
    """Merges `changes` into `data`. Only top-level keys are split at dots, because nested keys,
    such as those in `env.kwargs`, may contain dots of their own."""
    for key, value in changes.items():
        name, *inner = str(key).split(".") if dotted else [key]
        if len(inner) >= MAX_DEPTH:
            raise too_deep(f"the key {name}")
        for part in reversed(inner):
            value = {part: value}
        if isinstance(value, Mapping):
            if not isinstance(data.get(name), dict):
                data[name] = {}
            _merge(data[name], value, dotted=False)
        elif value is not None or not isinstance(data.get(name), dict):  # Not an empty section.
            data[name] = value
