"""What a program writes to standard error: lines of text, or one JSON object to a line."""

import json
import logging
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pronk.errors import describe, format_traceback
from pronk.text import escaped, one_line

log = logging.getLogger(__name__)

_ERROR_MARK = ": error: "
_DATA = "metrics", "stop", "ending"


class _JsonFormatter(logging.Formatter):
    def __init__(self, program: str) -> None:
        super().__init__()
        self._program = program

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "program": self._program,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        if getattr(record, "traceback", ""):
            entry["traceback"] = vars(record)["traceback"]
        return json.dumps(entry | {key: x for key, x in vars(record).items() if key in _DATA})


def start_logging(program: str, level: str, form: str) -> None:
    logging.basicConfig(level=level.upper(), format="%(asctime)s %(levelname)s %(message)s")
    if form == "json":
        logging.root.handlers[0].setFormatter(_JsonFormatter(program))
        logging.captureWarnings(True)
        sys.excepthook = lambda _, error, __: _log_crash(error)
        threading.excepthook = lambda failure: _log_crash(failure.exc_value)


def print_final_error(program: str, error: BaseException) -> None:
    """Reports the error that ends a program: its traceback, if that helps, and then its cause."""
    cause, trace = describe(error), format_traceback(error)
    if _is_json():
        log.critical("%s", cause, extra={"traceback": trace})
    else:
        text = f"{escaped(trace)}\n{program}{_ERROR_MARK}{one_line(cause)}\n"
        print(text.lstrip(), end="", file=sys.stderr, flush=True)


def final_error_in(line: str) -> str | None:
    """Returns the cause if `print_final_error` wrote this line, and otherwise None."""
    if line.startswith("pronk-") and _ERROR_MARK in line:
        return line.partition(_ERROR_MARK)[2]
    entry = entry_in(line)
    return entry.get("message") if entry.get("level") == "critical" else None


def pass_on(name: str, line: str) -> str:
    """Formats a child process's line for its parent's output."""
    return line if _is_json() and entry_in(line) else f"[{name}] {line}"


def entry_in(line: str) -> dict[str, Any]:
    """Returns what a line of a JSON log holds, or `{}` for any other line."""
    with suppress(ValueError):
        if line.startswith('{"time": ') and "program" in (entry := json.loads(line)):
            return dict(entry)
    return {}


def _is_json() -> bool:
    return any(isinstance(x.formatter, _JsonFormatter) for x in logging.root.handlers)


def _log_crash(error: BaseException | None) -> None:
    log.error("%s: %s", type(error).__name__, error, exc_info=error)
