"""The services of one local run: how each is started, and what happens when one dies."""

import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from pronk.components import PATH_VARIABLE
from pronk.config.loading import format_config
from pronk.config.run import Config
from pronk.errors import InputError, RunError
from pronk.local.network import Network
from pronk.local.ports import Ports
from pronk.local.processes import SECONDS_TO_CHECKPOINT, ProcessGroup, Service
from pronk.local.sizing import Sizing
from pronk.local.tokens import forget_token, remember_token
from pronk.service.address import LOOPBACK, Address
from pronk.service.security import Security
from pronk.service.security_flags import as_variables

_MOST_FRUITLESS_LIVES = 3
_SHORT_LIFE_SECONDS = 60
_ACTOR_NICENESS = 5


@dataclass
class _Replaceable:
    """The place of one service."""

    start: Callable[[], Service]
    service: Service
    line_at_start: Mapping[str, float] = field(default_factory=dict)
    started_at: float = field(default_factory=time.monotonic)
    fruitless_lives: int = 0

    def was_fruitless(self, line: Mapping[str, float]) -> bool:
        """No step came in this life, or it failed soon and before any episode had ended."""
        no_steps, no_episodes = (
            line.get(key, 0) <= self.line_at_start.get(key, 0) for key in ("env_steps", "episodes")
        )
        is_short = time.monotonic() - self.started_at < _SHORT_LIFE_SECONDS
        was_killed = self.service.process.returncode in (-signal.SIGKILL, 128 + signal.SIGTERM)
        return no_steps or (no_episodes and is_short and not was_killed)


class LocalServices:
    """Starts all three at once: each waits for the others by itself."""

    def __init__(
        self,
        config: Config,
        run_dir: str,
        resume_from: str | None,
        sizing: Sizing,
        network: Network,
        ports: Ports,
        metrics_port: int | None,
        warn: Callable[[str], None],
    ) -> None:
        self._warn = warn
        self._ports = ports
        self.network = network
        self._group = ProcessGroup(_environment(network.security), warn)
        self._metrics_ports = None if metrics_port is None else count(metrics_port)
        self.metrics: dict[str, Address] = {}
        """Where each service serves its Prometheus metrics."""
        if network.security.token:
            remember_token(network.learner, network.security.token)

        flags = ["--config=-", f"--run-dir={run_dir}", f"--listen={network.listening[0]}"]
        flags += [f"--advertise={network.learner.host}", f"--weights={network.store}"]
        flags += [f"--threads={sizing.learner_threads}"]
        if resume_from:  # The tag makes it rewind this time, and not when it is replaced.
            flags.append(f"--resume-from={resume_from}#{secrets.token_hex(4)}")
        starters = [self._starter("learner", flags, format_config(config).encode())]
        flags = [f"--learner={network.learner}", f"--threads={sizing.actor_threads}"]
        starters += [self._starter("weights", [f"--listen={network.listening[1]}"])]
        starters += [self._starter(f"actor {i + 1}", flags) for i in range(sizing.actors)]
        self._places = [_Replaceable(start, start()) for start in starters]

    @property
    def learner(self) -> Service:
        return self._places[0].service

    def replace_the_dead(self, line: Mapping[str, float]) -> None:
        """Raises if one has bad input, or keeps dying while the run makes no headway.

        A learner is replaced only if it was killed. Otherwise it has said why the run can't go on.
        """
        for place in self._places:
            status = place.service.process.poll()
            if not status:  # It is running, or has heard that the run is finished.
                continue
            name, cause = place.service.name, place.service.cause_of_death()
            if status == InputError.exit_status or (status > 0 and place.service is self.learner):
                raise place.service.error()
            place.fruitless_lives = place.fruitless_lives + 1 if place.was_fruitless(line) else 0
            if place.fruitless_lives >= _MOST_FRUITLESS_LIVES:
                raise RunError(f"{name} failed {_MOST_FRUITLESS_LIVES} times in a row: {cause}")
            self._warn(f"replacing {name}: {cause}")
            place.service, place.line_at_start = place.start(), dict(line)
            place.started_at = time.monotonic()

    def close(self) -> None:
        try:
            self.learner.process.terminate()
            self.learner.process.wait(SECONDS_TO_CHECKPOINT)
        except subprocess.TimeoutExpired:
            self._warn("the learner doesn't stop; the work since its last checkpoint will be lost")
        finally:
            self._group.close()
        forget_token(self.network.learner)

    def _starter(self, name: str, flags: list[str], stdin: bytes = b"") -> Callable[[], Service]:
        kind = name.split()[0]
        fixed = self._metrics_ports
        self.metrics[name] = Address(LOOPBACK, next(fixed)) if fixed else self._ports.take()
        flags = [*flags, f"--metrics={self.metrics[name]}", "--log-level=warning"]

        def start() -> Service:
            service = self._group.start(name, f"pronk_{kind}", flags, stdin)
            if kind == "actor":  # When cores are short, the learner goes first: all wait on it.
                with suppress(OSError):
                    niceness = os.getpriority(os.PRIO_PROCESS, 0) + _ACTOR_NICENESS
                    os.setpriority(os.PRIO_PROCESS, service.process.pid, niceness)
            return service

        return start


def _environment(security: Security) -> dict[str, str]:
    """The services can import what this process can, such as a module beside a script."""
    # Variables that are meant for a service started by hand would undo the flags.
    own = {name: x for name, x in os.environ.items() if not name.startswith("PRONK_")}
    return own | as_variables(security) | {PATH_VARIABLE: os.pathsep.join(map(str, sys.path))}
