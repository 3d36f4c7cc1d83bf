"""Reads and writes YAML 1.2, in which `3e-4` is a number and `no` is a string, unlike 1.1."""

import io
import json
import re
from contextlib import suppress
from functools import partial
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.representer import SafeRepresenter

from pronk.config import bounds
from pronk.errors import InputError


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Reads one document. Bytes may be UTF-8, or UTF-16 with a byte-order mark."""
    if len(text) > bounds.MAX_BYTES:
        raise bounds.too_long(source)
    document = _load(text, source)
    bounds.check_bounds(document, source)
    return document


def _load(text: str | bytes, source: str) -> Any:
    # Try JSON first: the YAML parser mishandles its tabs and surrogate pairs. If that fails, the
    # YAML parser reports the error, since its messages are better.
    with suppress(ValueError, RecursionError):
        return json.loads(text, object_pairs_hook=_without_duplicates, parse_constant=str)
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = partial(_CountingComposer, source)  # type: ignore[assignment]
    try:
        return yaml.load(text)
    except InputError:
        raise
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        problem = "found a tab; use spaces" if "'\\t'" in str(error.problem) else error.problem
        raise InputError(f"{source}, line {line}: {problem}") from None
    except (YAMLError, ValueError, LookupError, TypeError, OverflowError, AssertionError) as error:
        raise InputError(f"{source}: {(str(error) or 'not YAML').splitlines()[0]}") from None
    except RecursionError:
        raise bounds.too_deep(source) from None


class _CountingComposer(Composer):
    """Counts expanded aliases during parsing, since merge keys are copied before parsing ends."""

    def __init__(self, source: str, loader: YAML) -> None:
        super().__init__(loader)
        self._source = source
        self._values = self._levels = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._levels > bounds.MAX_DEPTH:
            raise bounds.too_deep(self._source)
        is_alias, before = self.parser.check_event(AliasEvent), self._values
        self._levels += 1
        node = super().compose_node(parent, index)
        self._levels -= 1
        if not is_alias:
            self._values += 1
            self._sizes[id(node)] = self._values - before
        elif id(node) in self._sizes:
            self._values += self._sizes[id(node)]
        else:
            raise bounds.contains_itself(self._source)
        if self._values > bounds.MAX_VALUES:
            raise bounds.too_many_values(self._source)
        return node


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError
    return mapping


def format_yaml(document: dict[str, Any]) -> str:
    """Returns YAML with keys in order, lists on one line, and floats that YAML 1.1 can read."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue()


class _Representer(SafeRepresenter):
    def inline_list(self, items: list[Any]) -> Any:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)

    def dotted_float(self, number: float) -> Any:
        node = self.represent_float(number)
        node.value = re.sub(r"^(-?\d+)e", r"\1.0e", node.value)
        return node


_Representer.add_representer(list, _Representer.inline_list)
_Representer.add_representer(float, _Representer.dotted_float)
