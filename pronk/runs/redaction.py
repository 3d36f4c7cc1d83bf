"""Takes secrets out of settings that are sent to another service."""

import re
from typing import Any

_HIDDEN = "(hidden)"
_SHORTEST_CODE = 1000
"""A smaller number under such a key is a count, such as `tokens_per_player`."""
_SECRET_KEY = re.compile(
    r"pass(word|wd|phrase)|pwd|secret|token(?!iz|is)|credential|auth(?!or$)"
    r"|(api|access|private|licen[cs]e)[_-]?key",
    re.IGNORECASE,
)
_SECRET_IN_QUERY = re.compile(
    rf"(?P<start>[?&;][\w-]*({_SECRET_KEY.pattern})[\w-]*=)[^&;\s]*", re.IGNORECASE
)
_PASSWORD_IN_URL = re.compile(r"(://[^/:@\s]*:)[^/\s]*@")


def without_secrets(value: Any, is_secret: bool = False) -> Any:
    """Hides the text under keys such as `password` or `token`, and the passwords in URLs."""
    if isinstance(value, dict):
        return {
            key: without_secrets(x, is_secret or bool(_SECRET_KEY.search(key)))
            for key, x in value.items()
        }
    if isinstance(value, list):
        return [without_secrets(x, is_secret) for x in value]
    if isinstance(value, str):
        text = _SECRET_IN_QUERY.sub(rf"\g<start>{_HIDDEN}", value)
        return _HIDDEN if is_secret else _PASSWORD_IN_URL.sub(rf"\1{_HIDDEN}@", text)
    is_code = is_secret and type(value) is int and value >= _SHORTEST_CODE
    return _HIDDEN if is_code else value
