"""Validates plain data as a `Config`, and explains any error in one line."""

import re
import reprlib
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import islice
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, to_jsonable_python

from pronk.config.algo import AlgoConfig
from pronk.config.algorithms import BUILT_IN, DEFAULT, algorithm_name, config_class
from pronk.config.foreign_names import translate
from pronk.config.layers import merged
from pronk.config.run import Config
from pronk.config.section import DRAFT, Section
from pronk.errors import InputError, suggest

_MAX_KEYS = 30
"""The most unknown keys that one error explains."""


def validate_config(data: Mapping[str, Any], *, is_draft: bool = False) -> Config:
    """Fills in the defaults and checks every value."""
    algo = config_class(algorithm_name(data.get("algo")))
    if algo.default_core and isinstance(model := data.get("model") or {}, Mapping):
        data = {**data, "model": {"core": algo.default_core, **model}}
    try:
        config = Config.model_validate(data, context=DRAFT if is_draft else None)
    except ValidationError as error:
        keys = [key for key, _ in config_fields(algo)]
        # An unknown key comes first: it is often the cause of a missing one.
        unknown = [x for x in error.errors() if x["type"] == "extra_forbidden"]
        raise InputError(
            _explain_unknown(unknown, keys) if unknown else _explain(error.errors()[0], keys)
        ) from None
    if config.evaluation.env:
        _check_evaluation_env(config)
    return config


def _check_evaluation_env(config: Config) -> None:
    section = merged(config.env.model_dump(mode="json"), config.evaluation.env)
    try:
        changed = validate_config({"env": section}, is_draft=True).env
    except InputError as error:
        raise InputError(f"with evaluation.env, {error}") from None
    if changed.task_names != config.env.task_names:
        raise InputError("evaluation.env.tasks may change the run's tasks, but not their names")


def config_fields(
    algo: type[AlgoConfig] = BUILT_IN[DEFAULT], section: type[Section] = Config, prefix: str = ""
) -> Iterator[tuple[str, FieldInfo]]:
    """Yields the dotted key and the pydantic field of every setting."""
    for name, field in section.model_fields.items():
        kind = algo if prefix + name == "algo" else field.annotation
        if isinstance(kind, type) and issubclass(kind, Section):
            yield from config_fields(algo, kind, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def settings_by_key(config: Config) -> dict[str, Any]:
    """Returns every setting's JSON value, by its dotted key."""
    data = config.model_dump(mode="json")
    keys = (key for key, _ in config_fields(type(config.algo)))
    return {key: reduce(lambda inner, name: inner[name], key.split("."), data) for key in keys}


def default_settings(algo: type[AlgoConfig]) -> dict[str, Any]:
    """Returns every setting's default as `settings_by_key` would, or None if it has none."""
    defaults = {}
    for key, field in config_fields(algo):
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        defaults[key] = to_jsonable_python(default)
    return defaults


def _key_of(error: ErrorDetails) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in error["loc"]).lstrip(".")


def _explain_unknown(errors: list[ErrorDetails], keys: list[str]) -> str:
    """Explains the first unknown key, and translates any others that are another library's."""
    first, *others = islice((k for x in errors for k in _leaves(_key_of(x), x["input"])), _MAX_KEYS)
    hints = [_other_name(first, keys) or _nearest_key(first, keys)]
    if any(translate(key, lambda _: ()) for key in (first, *others)):
        hints += [_other_name(key, keys) for key in others]
        if re.fullmatch(r".+-v\d+", top := first.partition(".")[0]):  # RL Zoo's layout.
            hints.append(f"; set env.id={top}, and put the settings at the top level")
    return f"unknown config key {first!r}{''.join(dict.fromkeys(hints))}"


def _leaves(key: str, given: Any) -> Iterator[str]:
    if not (isinstance(given, dict) and given):
        yield key
        return
    for name, inner in given.items():
        yield from _leaves(f"{key}.{name}", inner)


def _explain(error: ErrorDetails, keys: list[str]) -> str:
    key = _key_of(error)
    given = error["input"]
    shown = reprlib.repr(given)
    problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    match error["type"]:
        case "invalid-json-value":
            return (
                f"{key} should be a number, text, a list or a mapping, which a config can hold, "
                f"not {shown}; from Python, pass a function that makes the environment with it"
            )
        case "missing":
            return f"{'env.id' if key == 'env' else key} is required"
        case "model_type":
            # The sections in model.parts have no fixed keys.
            inside = next((name for name in keys if name.startswith(key)), f"{key}.encoder")
            return f"{key} is a section, so it can't be {shown}; set a key in it, like {inside}"
        case "literal_error":
            choices = error["ctx"]["expected"].split("'")[1::2]
            return f"{key} {problem}, not {shown}{suggest(str(given), choices)}"
        case "too_long":
            return f"{key} can have at most {error['ctx']['max_length']:,} items"
        case "tuple_type":
            return f"{key} should be a list in square brackets, not {shown}"
        case "value_error" if ", not " in problem:
            return f"{key} {problem}"
        case "value_error" if not problem.startswith("should"):
            return problem  # A rule over several keys, which names them itself.
    return f"{key} {problem}, not {shown}" if problem.startswith("should") else f"{key}: {problem}"


def _other_name(key: str, keys: list[str]) -> str:
    """Explains a setting that is another library's, or that only another algorithm has."""

    def algorithms_with(wanted: str) -> list[str]:
        owners = [name for name, algo in BUILT_IN.items() if wanted in dict(config_fields(algo))]
        return [] if wanted in keys else owners

    name = key.rpartition(".")[2]
    if any(known.rpartition(".")[2] == name for known in keys):
        return ""
    if hint := translate(key, algorithms_with):
        return hint
    owners = algorithms_with(f"algo.{name}")
    return f"; algo.{name} needs algo.name={' or '.join(owners)}" if owners else ""


def _nearest_key(key: str, keys: list[str]) -> str:
    section, _, name = key.rpartition(".")
    moved = [k for k in keys if k.rpartition(".")[2] == name]
    siblings = [k for k in keys if k.startswith(f"{section}.")]
    return (
        suggest(key, moved) or suggest(key, siblings) or suggest(moved[0] if moved else key, keys)
    )
