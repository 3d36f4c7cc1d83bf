"""The record of how a run got its settings, which the run keeps as recipe.json."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, get_args

from pydantic import BaseModel

from pronk.config.checking import default_settings, settings_by_key
from pronk.config.layers import Kind, Layer, last_to_set
from pronk.config.run import Config
from pronk.recipes.facts import Facts

_KINDS = get_args(Kind)


class Recipe(BaseModel):
    reason: str = ""
    """For an environment's id, the preset that the rules chose and why."""
    facts: Facts | None = None
    origins: dict[str, str] = {}
    """What set each setting that isn't a default, by its dotted key."""


def origins_of(config: Config, layers: Sequence[Layer], earlier: Recipe) -> dict[str, str]:
    """Returns `Recipe.origins`. What a saved run has set keeps its `earlier` origin."""
    defaults = default_settings(type(config.algo))
    origins = {}
    for key, value in settings_by_key(config).items():
        layer = last_to_set(key, layers)
        is_default = value == defaults[key] and key != "algo.name"
        if layer is None or (is_default and layer.kind in ("preset", "file", "run")):
            continue
        is_saved = layer.kind == "run"
        origins[key] = earlier.origins.get(key, layer.origin) if is_saved else layer.origin
    return origins


def explanation(config: Config, recipe: Recipe) -> Iterator[str]:
    """Yields the lines of `pronk config --explain`."""
    if recipe.facts:
        yield "facts"
        yield from (f"  {name}={_shown(value)}" for name, value in asdict(recipe.facts).items())
    if recipe.reason:
        yield f"recipe: {recipe.reason}"
    values = settings_by_key(config)
    by_origin: dict[str, list[str]] = {}
    for key, origin in recipe.origins.items():
        by_origin.setdefault(origin, []).append(key)
    for origin in sorted(by_origin, key=lambda origin: _KINDS.index(origin.partition(":")[0])):
        yield origin
        yield from (f"  {key}={_shown(values[key])}" for key in by_origin[origin])


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.6g}" if isinstance(value, float) else json.dumps(value)
