"""YAML 1.2 in and out. Unlike 1.1, it reads `3e-4` as a number and `no` as a word."""

import io
import json
import re
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import SafeRepresenter

from pronk.errors import InputError


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Reads one document. Bytes may be UTF-8, or UTF-16 with a byte-order mark."""
    # JSON is YAML but for tabs and pairs of escapes. The YAML reader has the better errors.
    with suppress(ValueError, RecursionError):
        return json.loads(text, object_pairs_hook=_without_duplicates, parse_constant=str)
    try:
        document = YAML(typ="safe", pure=True).load(text)
        json.dumps(document, skipkeys=True, default=str)  # Refuses one that contains itself.
        return document
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        problem = "found a tab; use spaces" if "'\\t'" in str(error.problem) else error.problem
        raise InputError(f"{source}, line {line}: {problem}") from None
    except (YAMLError, ValueError, LookupError, TypeError, AssertionError) as error:
        raise InputError(f"{source}: {(str(error) or 'not YAML').splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply") from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError
    return mapping


def format_yaml(document: dict[str, Any]) -> str:
    """Writes keys in their order and lists on one line, with numbers that 1.1 reads too."""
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
