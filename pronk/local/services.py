"""The services of one local run: how each is started, and what happens when one dies."""

import os
import secrets
import signal
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from pronk.config.loading import format_config
from pronk.config.run import Config
from pronk.errors import InputError, RunError
from pronk.local.network import Network
from pronk.local.ports import Ports
from pronk.local.processes import SECONDS_TO_CHECKPOINT, ProcessGroup, Service
from pronk.local.sizing import Sizing
from pronk.local.stopwatch import Stopwatch
from pronk.local.tokens import forget_token, remember_token
from pronk.service.address import LOOPBACK, Address

_MOST_STARTS_WITHOUT_PROGRESS = 3
_SHORT_LIFE_SECONDS = 60
_MOST_NOTICES_A_MINUTE = 5
_ACTOR_NICENESS = 5


@dataclass
class _Replaceable:
    """The place of one service."""

    start: Callable[[], Service]
    service: Service
    line_at_start: Mapping[str, float] = field(default_factory=dict)
    age: Stopwatch = field(default_factory=Stopwatch)
    starts_without_progress: int = 0

    @property
    def was_killed(self) -> bool:
        return self.service.process.returncode in (-signal.SIGKILL, 128 + signal.SIGTERM)

    def made_no_progress(self, line: Mapping[str, float]) -> bool:
        """No step came in this life, or it failed soon and before any episode had ended."""
        no_steps, no_episodes = (
            line.get(key, 0) <= self.line_at_start.get(key, 0) for key in ("env_steps", "episodes")
        )
        is_short = self.age.seconds() < _SHORT_LIFE_SECONDS
        return no_steps or (no_episodes and is_short and not self.was_killed)


class LocalServices:
    """Starts all three at once: each waits for the others by itself."""

    def __init__(
        self,
        group: ProcessGroup,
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
        self._group = group
        self._notices: deque[float] = deque(maxlen=_MOST_NOTICES_A_MINUTE)
        self._unannounced = 0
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

    def replace_the_dead(self, line: Mapping[str, float], is_finished: Callable[[], bool]) -> None:
        """Raises if one has bad input, or keeps dying while the run makes no headway.

        A learner is replaced only if it was killed. Otherwise it has said why the run can't go on.
        Another service may exit with status 0 only once the run has finished.
        """
        for place in self._places:
            place.age.seconds()
        ended = [place for place in self._places if place.service.process.poll() is not None]
        if self.learner.process.returncode == 0:
            return
        if any(place.service.process.returncode == 0 for place in ended) and is_finished():
            return
        for place in ended:
            status = place.service.process.returncode
            name, cause = place.service.name, place.service.cause_of_death()
            if status == InputError.exit_status or (status > 0 and place.service is self.learner):
                raise place.service.error()
            if status == 0:
                cause += " before the run had finished"
            place.starts_without_progress = (
                place.starts_without_progress + 1 if place.made_no_progress(line) else 0
            )
            if place.starts_without_progress >= _MOST_STARTS_WITHOUT_PROGRESS:
                raise RunError(
                    f"{name} failed {_MOST_STARTS_WITHOUT_PROGRESS} times in a row: {cause}"
                )
            self._announce(f"replacing {name}: {cause}", is_always_shown=place.was_killed)
            place.service, place.line_at_start = place.start(), dict(line)
            place.age = Stopwatch()

    def stop_learner(self) -> None:
        """Gives it time to save a checkpoint while the other services are still there."""
        try:
            self.learner.process.terminate()
            if not self.learner.wait(SECONDS_TO_CHECKPOINT):
                self._warn(
                    "the learner doesn't stop; the work since its last checkpoint will be lost"
                )
        finally:
            forget_token(self.network.learner)

    def _announce(self, notice: str, is_always_shown: bool) -> None:
        """Many actors that fail alike would otherwise push the cause off the screen."""
        if not is_always_shown:
            now = time.monotonic()
            if len(self._notices) == _MOST_NOTICES_A_MINUTE and now - self._notices[0] < 60:
                self._unannounced += 1
                return
            self._notices.append(now)
        more = f" ({self._unannounced} earlier replacements were not shown)"
        self._warn(notice + more if self._unannounced else notice)
        self._unannounced = 0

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
