"""Makes text from elsewhere safe to show: it can't move a terminal's cursor or fake a log line."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def escaped(text: str) -> str:
    """Escapes every control character except tab and newline, as `repr` does."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """Joins the lines of `text` and escapes its control characters."""
    return escaped(" ".join(text.splitlines()))
