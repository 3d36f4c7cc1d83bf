"""Sends a run's config, metrics and videos to experiment trackers, without ever waiting for one.

Each tracker's client runs in a process of its own, whose program is trackers.py. So it can't hold
up the learner with its imports, threads or retries, nor end it with a crash.
"""

import importlib.util
import json
import logging
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from pronk.config.checking import settings_by_key
from pronk.config.run import Config
from pronk.errors import InputError
from pronk.host.extras import install_command
from pronk.runs.redaction import without_secrets

log = logging.getLogger(__name__)

_SECONDS_TO_FINISH = 60.0


class Trackers:
    """The trackers of one run. Its id `run` leads every incarnation to the same tracked run."""

    def __init__(self, names: Iterable[str], run: str, run_dir: str) -> None:
        names = dict.fromkeys(names)
        for name in names:
            if not importlib.util.find_spec(name):
                raise InputError(f"metrics.trackers needs {name}: {install_command(name)}")
        self._clients = [_Client(name, run, Path(run_dir).name or run) for name in names]

    def log_config(self, config: Config) -> None:
        self._send("log_config", without_secrets(settings_by_key(config)))

    def log_line(self, line: Mapping[str, float | None]) -> None:
        self._send("log_line", {key: x for key, x in line.items() if x is not None})

    def log_video(self, path: Path, env_steps: int) -> None:
        self._send("log_video", str(path), env_steps)

    def mark_finished(self) -> None:
        """Without this, a run that has logged its config is shown as killed or failed."""
        self._send("mark_finished")

    def close(self) -> bool:
        """Waits a while for the trackers to catch up, and returns whether they all did."""
        deadline = time.monotonic() + _SECONDS_TO_FINISH
        for client in self._clients:
            client.end_input()
        succeeded = [client.wait(deadline) for client in self._clients]
        return all(succeeded)

    def _send(self, *call: Any) -> None:
        for client in self._clients:
            client.send(json.dumps(call).encode() + b"\n")


class _Client:
    def __init__(self, name: str, run: str, title: str) -> None:
        command = [sys.executable, "-P", "-m", "pronk.runs.trackers", name, run, title]
        self._name, self._writer = name, ThreadPoolExecutor(1, name)
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2)

    def send(self, message: bytes) -> None:
        assert self._process.stdin
        self._writer.submit(self._process.stdin.write, message)
        self._writer.submit(self._process.stdin.flush)

    def end_input(self) -> None:
        assert self._process.stdin
        self._writer.submit(self._process.stdin.close)

    def wait(self, deadline: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, deadline - time.monotonic()))
        self._process.kill()
        self._writer.shutdown()
        if has_failed := self._process.wait() != 0:
            log.warning("%s has not received all of this run; its directory has it", self._name)
        return not has_failed
