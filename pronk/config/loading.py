"""Reads a config from a preset or a file, with overrides on top."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pronk.config.algorithms import algorithm_name, family_of
from pronk.config.bounds import MAX_BYTES, check_bounds, check_overrides
from pronk.config.checking import config_fields, validate_config
from pronk.config.layers import Layer, combined, leaf_keys, nested
from pronk.config.run import Config
from pronk.config.yaml_text import format_yaml, parse_yaml
from pronk.errors import InputError, suggest

Overrides = Mapping[str, Any] | None

_PRESETS = Path(__file__).parent / "presets"


@cache
def presets() -> Mapping[str, str]:
    """Returns each preset's description, which is the first line of its file, by name."""
    return {
        path.stem: path.read_text().partition("\n")[0].removeprefix("# ")
        for path in sorted(_PRESETS.glob("*.yaml"))
    }


def is_config_source(what: str) -> bool:
    """Whether `what` is meant as a preset or a file, and so not as an environment's id."""
    path = Path(what)
    return what in presets() or path.suffix in (".yaml", ".yml", ".json") or path.is_file()


def load_config(what: str, overrides: Overrides = None) -> Config:
    """Loads the preset or file `what` and applies `overrides`, whose keys may be dotted."""
    return build_config(document_layers(read_document(what), what, overrides), what)


def parse_config(text: str | bytes, source: str, overrides: Overrides = None) -> Config:
    """Like `load_config`, for a file's text. `source` names the text in errors."""
    return build_config(document_layers(parse_document(text, source), source, overrides), source)


def build_config(layers: Iterable[Layer], source: str, *, is_draft: bool = False) -> Config:
    """Combines and validates the layers. A draft's sizes need not fit each other yet."""
    data = combined(layers)
    check_bounds(data, source)
    return validate_config(data, is_draft=is_draft)


def format_config(config: Config) -> str:
    """The complete config as YAML, which `load_config` reads back the same."""
    return format_yaml(config.model_dump(mode="json"))


def read_document(what: str) -> dict[str, Any]:
    """Returns a config file's keys and values as they are written. A preset is only named."""
    if what in presets():
        return {"preset": what}
    path = Path(what)
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        near = [*presets(), *map(str, path.parent.glob("*.y*ml"))]
        raise InputError(f"there is no preset or file {what!r}{suggest(what, near)}") from None
    except OSError as error:
        raise InputError(f"can't read {what}: {error.strerror}") from None
    return parse_document(text, what)


def parse_document(text: str | bytes, source: str) -> dict[str, Any]:
    document = parse_yaml(text, source) or {}
    if not isinstance(document, dict):
        raise InputError(f"{source} should hold keys and values, like 'env: {{id: CartPole-v1}}'")
    return document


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


def document_layers(document: Mapping[str, Any], source: str, overrides: Overrides) -> list[Layer]:
    """Returns the layers of the preset that a file extends, of the file, and of the overrides."""
    settings = dict(document)
    preset = settings.pop("preset", None)
    for key, times in Counter(leaf_keys(settings)).items():
        if times > 1:
            raise InputError(f"{source}: found duplicate key {key!r}, once with dots in it")
    own = [Layer("file", source, nested(settings)), override_layer(overrides)]
    if preset is None:
        return own
    name = str(preset).lower()
    if name not in presets():
        raise InputError(f"{source}: unknown preset {preset!r}{suggest(name, presets())}")
    return [*preset_layers(name, named_algorithm(own)), *own]


def override_layer(overrides: Overrides) -> Layer:
    check_overrides(overrides)
    return Layer("override", "", nested(overrides or {}))


def named_algorithm(layers: Sequence[Layer]) -> str | None:
    """Returns the built-in algorithm that `algo.name` is or derives from, if a layer sets it."""
    if not any(layer.sets("algo.name") for layer in layers):
        return None
    return family_of(algorithm_name(combined(layers)["algo"]))


def preset_layers(name: str, algorithm: str | None = None) -> list[Layer]:
    """Returns the layers of a preset and of those that it extends, for use with `algorithm`."""
    if f"{name}-{algorithm}" in presets():  # It is the same task, tuned for that algorithm.
        name = f"{name}-{algorithm}"
    settings = parse_yaml((_PRESETS / f"{name}.yaml").read_bytes(), name)
    own_algorithm = algorithm_name(settings.get("algo"))
    parent = settings.pop("preset", None)
    layers = for_algorithm(preset_layers(parent), own_algorithm) if parent else []
    layers.append(Layer("preset", name, settings))
    return for_algorithm(layers, algorithm)


def for_algorithm(layers: list[Layer], algorithm: str | None) -> list[Layer]:
    """Leaves out another algorithm's settings, except the discount, which belongs to the task."""
    own = algorithm_name(combined(layers).get("algo"))
    if algorithm in (None, own) or ":" in own:  # A saved run's own class may have been renamed.
        return layers
    kept = []
    for layer in layers:
        algo = {"gamma": layer.settings["algo"]["gamma"]} if layer.sets("algo.gamma") else {}
        kept.append(layer._replace(settings={**layer.settings, "algo": algo}))
    return kept
