"""Examines an environment in a child process, so that nothing it does can affect the caller.

This module loads nothing heavy, so the child can start while the caller is still importing.
"""

import json
import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pronk.config.callables import share_named
from pronk.config.observed import SECONDS_FOR_AN_END, Registration, Trial
from pronk.errors import InputError
from pronk.host.gpus import may_have_gpu
from pronk.launch.output import echo_to_stderr
from pronk.launch.processes import (
    ProcessGroup,
    Service,
    child_variables,
    pausing_together,
    wait_until,
)

if TYPE_CHECKING:
    from pronk.config.env import EnvConfig
    from pronk.config.run import Config
    from pronk.data.spaces import EnvSpaces, Spaces

_MIN_SECONDS_TO_IMPORT = 30.0
_SECONDS_TO_CLOSE = 5.0
_SECONDS_FOR_A_TRIAL = 10.0
_RESETS_IN_A_TRIAL = 3


class _TooSlowError(InputError):
    """The child has not answered in time, and has been killed."""


class Probe:
    """The client of the program in probe_child.py. The environment is made only once."""

    def __init__(self, child: Service, connection: Connection) -> None:
        self._child, self._connection = child, connection
        self._made: tuple[EnvConfig, EnvSpaces] | None = None

    def exists(self, env_id: str) -> bool:
        request = {"ask": "exists", "id": env_id}
        return bool(json.loads(self._ask(f"importing {env_id}", request, _MIN_SECONDS_TO_IMPORT)))

    def find(self, config: "EnvConfig", also_suggest: list[str]) -> Registration:
        """Looks up each task's id, importing its module, and describes the first.

        An unknown id raises, with suggestions.
        """
        request = {"ask": "find", "config": _sent(config), "also_suggest": also_suggest}
        seconds = max(_limit(config), _MIN_SECONDS_TO_IMPORT)
        return Registration(*json.loads(self._ask(f"importing {config.id}", request, seconds)))

    def spaces(self, config: "EnvConfig") -> "EnvSpaces":
        """Returns the environment's spaces, without any action mask that comes in `info`."""
        if self._made is None or self._made[0] != config:
            request = {"ask": "make", "config": _sent(config)}
            self._made = config, _decode(self._ask(f"making {config.id}", request, _limit(config)))
        return self._made[1]

    def connected_spaces(self, config: "Config") -> "Spaces":
        """Returns the spaces after the observation connectors, if those are all built in."""
        from pronk.connectors.outputs import spaces_after

        spaces = self.spaces(config.env).parts()
        return spaces_after(config.connectors.observations, spaces) or spaces

    def has_gpu(self) -> bool:
        """Whether torch can use a GPU here. A machine with no driver doesn't wait for torch."""
        return may_have_gpu() and self._ask("importing torch", {"ask": "gpus"}, math.inf) != b"0"

    def spaces_after_reset(self, config: "EnvConfig") -> "EnvSpaces":
        """Returns the spaces as an actor sees them, including any action mask in `info`."""
        self.spaces(config)
        return _decode(self._ask(f"resetting {config.id}", {"ask": "reset"}, _limit(config)))

    def trial(self, config: "EnvConfig") -> Trial | None:
        """Plays a few random steps. Only `spaces` and `finish` may be called afterwards.

        It returns None if the environment fails. Actors will meet that failure too, and they know
        whether to start again or to report it.
        """
        started = time.monotonic()
        self.spaces(config)
        try:
            self._ask(f"resetting {config.id}", {"ask": "begin"}, _limit(config))
        except InputError:
            return None
        seconds = min(_SECONDS_FOR_A_TRIAL, 3 * (config.step_timeout_seconds or math.inf))
        try:
            limit = seconds + SECONDS_FOR_AN_END
            limit += _RESETS_IN_A_TRIAL * (time.monotonic() - started)
            answer = json.loads(self._ask(f"stepping {config.id}", {"ask": "trial"}, limit))
        except _TooSlowError:
            return Trial(seconds, seconds, is_sparse=False)
        except InputError:
            return None
        return Trial(*answer) if answer else None

    def finish(self) -> None:
        """Gives the environment a few seconds to close, since it may hold a port or a licence."""
        with suppress(OSError):
            self._connection.send_bytes(json.dumps({"ask": "close"}).encode())
        if not self._child.wait(_SECONDS_TO_CLOSE):
            self._child.process.kill()

    def _ask(self, doing: str, request: dict[str, Any], seconds: float) -> bytes:
        connection, process = self._connection, self._child.process
        with suppress(EOFError, OSError):
            connection.send_bytes(json.dumps(request).encode())
            if not wait_until(lambda: connection.poll() or process.poll() is not None, seconds):
                process.kill()
                raise _TooSlowError(
                    f"{doing} took over {seconds:g} seconds; "
                    "if it needs longer, raise env.reset_timeout_seconds"
                )
            if connection.poll():
                return connection.recv_bytes()
        if not self._child.wait(_SECONDS_TO_CLOSE):
            process.kill()
        cause = self._child.cause_of_death()
        is_explained = not cause.startswith(f"the {self._child.name} ")
        raise InputError(cause if is_explained else f"{doing} failed: {cause}")


@contextmanager
def probing() -> Iterator[Probe]:
    """Yields a `Probe`, and afterwards ends every process that the environment has started."""
    ours, theirs = Pipe()
    group = ProcessGroup(child_variables(Path.cwd()), echo_to_stderr)
    with pausing_together(group), closing(group), ours:
        with theirs:
            number = theirs.fileno()
            child = group.start("environment", f"{__name__}_child", [str(number)], b"", [number])
        child.lower_priority()  # The learner's imports take longer, and a launch waits for them.
        probe = Probe(child, ours)
        try:
            yield probe
        except (KeyboardInterrupt, SystemExit):
            child.process.terminate()
            raise
        finally:
            probe.finish()


def _sent(config: "EnvConfig") -> dict[str, Any]:
    share_named(section := config.model_dump(mode="json"))
    return section


def _limit(config: "EnvConfig") -> float:
    return config.reset_timeout_seconds or math.inf


def _decode(answer: bytes) -> "EnvSpaces":
    from pronk.v1 import spaces_pb2
    from pronk.wire.spaces import decode_spaces

    return decode_spaces(spaces_pb2.Spaces.FromString(answer)).env
