"""Takes secrets out of settings that are sent to another service."""

import re
from typing import Any

_HIDDEN = "(hidden)"
_SECRET_KEY = re.compile(
    r"pass(word|wd|phrase)|pwd|secret|token(?!iz|is)|credential|auth(?!or$)"
    r"|(api|access|private|licen[cs]e)[_-]?key",
    re.IGNORECASE,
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
        return _HIDDEN if is_secret else _PASSWORD_IN_URL.sub(rf"\1{_HIDDEN}@", value)
    return value
