"""Relays what child processes print, within bounds, and shows a repeated crash only once."""

import io
import math
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import IO

from pronk.runtime.logs import final_error_in, pass_on

MAX_LINE_CHARACTERS = 16_384
SECONDS_BETWEEN_PROGRESS_LINES = 10.0

_SECONDS_BETWEEN_CRASHES = 60.0
_SECONDS_TO_HOLD = 2.0
_MAX_HELD_LINES = 500

_TRACEBACK = re.compile(r"Traceback \(most recent call last\):$")
_THREAD = re.compile(r"[Tt]hread 0x.*\(most recent call first\):$")
_STACK_DUMP = re.compile(rf'Fatal Python error: [^"]*$|Timeout \([\d:.]+\)!$|{_THREAD.pattern}')
_START_UP = re.compile(r"/typer/|<frozen runpy>")
_ON_THREAD = re.compile(r'pronk/envs/vector/concurrent.py", line \d+ in _step')
_FRAME = re.compile(r'File ".*", line \d+')
_FINAL_ERROR = re.compile(r"pronk-\w+: error: .*")


class Screen:
    """Where the output of one group of processes goes."""

    def __init__(self, echo: Callable[[str], None]) -> None:
        self._echo = echo
        self._lock = threading.Lock()
        self._progress_at = -math.inf
        self._crashed_at: dict[str, float] = {}
        self._crash_sites: set[tuple[str, ...]] = set()

    def show(self, name: str, lines: list[str]) -> None:
        if lines:
            self._echo("\n".join(pass_on(name, line) for line in lines))

    def show_progress(self, name: str, line: str) -> None:
        """Shows a line that ends in a carriage return, like a progress bar's, at a limited rate."""
        now = time.monotonic()
        if line and now - self._progress_at >= SECONDS_BETWEEN_PROGRESS_LINES:
            self._progress_at = now
            self.show(name, [line])

    def show_crash(self, name: str, lines: list[str]) -> None:
        """Shows a stack trace, unless it is a repeat or a similar process crashed recently."""
        kind, now = name.rstrip("0123456789"), time.monotonic()
        site = tuple(_FRAME.findall("\n".join(lines)))
        with self._lock:
            is_soon = now - self._crashed_at.get(kind, -math.inf) < _SECONDS_BETWEEN_CRASHES
            if is_soon or site in self._crash_sites:
                return
            self._crashed_at[kind] = now
            self._crash_sites.add(site)
        self.show(name, lines)


class Relay:
    """Relays one process's output on a thread, and stores its final error in `final_error`.

    A stack trace is held back briefly, until it is clear whether the process has died of it.
    """

    def __init__(self, name: str, pipe: IO[bytes], screen: Screen) -> None:
        self.final_error = ""
        self._name, self._screen = name, screen
        self._lock = threading.RLock()
        self._held: list[str] = []
        self._timer: threading.Timer | None = None
        self._reader = threading.Thread(target=self._read, args=[pipe], daemon=True)
        self._reader.start()

    @property
    def is_done(self) -> bool:
        return not self._reader.is_alive()

    def release(self, has_died: bool) -> None:
        """Passes on the stack trace that is held, if there is one."""
        with self._lock:
            held, self._held = self._held, []
            if self._timer:
                self._timer.cancel()
            if held and _STACK_DUMP.search(held[0]):
                self._screen.show_crash(self._name, _failing_thread(held))
            elif held and has_died:
                self._screen.show_crash(self._name, held)
            else:
                self._screen.show(self._name, held)

    def _read(self, pipe: IO[bytes]) -> None:
        with io.TextIOWrapper(pipe, "utf-8", "replace", newline="") as text:
            for line in _lines(text):
                if line.endswith("\r") and not self._held:
                    self._screen.show_progress(self._name, line.rstrip())
                else:
                    self._take(line.rstrip())
        self.release(has_died=True)

    def _take(self, line: str) -> None:
        # The final error may follow a line that the process left unfinished.
        found = _FINAL_ERROR.search(line)
        with self._lock:
            if words := final_error_in(line) or (found and final_error_in(found[0])):
                self.final_error = words
                self.release(has_died=True)
            elif self._held:
                self._held.append(line)
                if len(self._held) >= _MAX_HELD_LINES:
                    self.release(has_died=False)
            elif _TRACEBACK.search(line) or _STACK_DUMP.search(line):
                self._held = [line]
                self._timer = threading.Timer(_SECONDS_TO_HOLD, self.release, [False])
                self._timer.daemon = True
                self._timer.start()
            else:
                self._screen.show(self._name, [line])


def _lines(text: IO[str]) -> Iterator[str]:
    """Yields lines, truncating long ones. A crash message at the end of a long line is kept."""
    is_cut = False
    while piece := text.readline(MAX_LINE_CHARACTERS):
        was_cut, is_cut = is_cut, len(piece) == MAX_LINE_CHARACTERS and piece[-1] not in "\r\n"
        if not was_cut:
            yield f"{piece} [the rest of this line is left out]" if is_cut else piece
        elif found := (
            _TRACEBACK.search(piece) or _STACK_DUMP.search(piece) or _FINAL_ERROR.search(piece)
        ):
            yield found[0]


def _failing_thread(dump: list[str]) -> list[str]:
    """Shortens a dump of all threads to the one that crashed, or to the main one after a hang."""
    threads: list[list[str]] = []
    others = []
    for line in dump:
        if _THREAD.search(line):
            threads.append([line])
        elif threads and line.startswith("  File "):
            threads[-1].append(line)
        elif line and not line.startswith("Extension modules"):
            others.append(line)
    if not threads:
        return dump
    crashed = [x for x in threads if "Fatal" in dump[0] and x[0].startswith("Current")]
    # A hung environment's own thread says more than the main thread, which waits for it.
    crashed = crashed or [x for x in threads if any(_ON_THREAD.search(line) for line in x)]
    # Python lists the main thread last, and the innermost frame first.
    stack = [*takewhile(lambda line: not _START_UP.search(line), (crashed or threads)[-1])]
    return [*stack, *others] if _THREAD.search(dump[0]) else [others[0], *stack, *others[1:]]


def echo_to_stderr(text: str) -> None:
    sys.stderr.write(f"{text}\n")
