"""The services of one local run: how each is started, and what happens when one dies."""

import secrets
import signal
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count

from pronk.config.run import Config
from pronk.errors import InputError, RunError
from pronk.launch.local.network import forget_token, remember_token
from pronk.launch.local.standby import Standby
from pronk.launch.local.wiring import Wiring
from pronk.launch.processes import SECONDS_TO_CHECKPOINT, Service, Stopwatch, wait_until
from pronk.recipes.plan import Processes
from pronk.runs.resolving import Resolved
from pronk.runtime.address import LOOPBACK, Address

_MAX_STARTS_WITHOUT_PROGRESS = 3
_EARLY_FAILURE_SECONDS = 60
_MAX_NOTICES_A_MINUTE = 5
_SECONDS_TO_TELL_CLIENTS = 3.0


@dataclass
class _Slot:
    """A slot for one service, whose process is replaced when it dies."""

    start: Callable[[], Service]
    service: Service
    line_at_start: Mapping[str, float] = field(default_factory=dict)
    age: Stopwatch = field(default_factory=Stopwatch)
    starts_without_progress: int = 0

    @property
    def was_killed(self) -> bool:
        return self.service.process.returncode in (-signal.SIGKILL, 128 + signal.SIGTERM)

    def made_no_progress(self, line: Mapping[str, float]) -> bool:
        """Whether no step arrived during this process, or it failed before any episode ended.

        The second case counts only for a process that failed soon and was not killed.
        """
        no_steps, no_episodes = (
            line.get(key, 0) <= self.line_at_start.get(key, 0) for key in ("env_steps", "episodes")
        )
        is_short = self.age.seconds() < _EARLY_FAILURE_SECONDS
        return no_steps or (no_episodes and is_short and not self.was_killed)


class LocalServices:
    """The learner, weight store and actors. They start together and wait for one another."""

    def __init__(
        self,
        standby: Standby,
        resolved: Resolved,
        run_dir: str,
        resume_from: str | None,
        processes: Processes,
        wiring: Wiring,
        metrics_port: int | None,
        warn: Callable[[str], None],
        *,
        has_callbacks: bool,
    ) -> None:
        self._warn = warn
        self._ports = wiring.ports
        self._has_clients = resolved.config.has_clients
        self.network = network = wiring.network
        self._group = standby.group
        self._notices: deque[float] = deque(maxlen=_MAX_NOTICES_A_MINUTE)
        self._unannounced = 0
        self._metrics_ports = None if metrics_port is None else count(metrics_port)
        self.metrics: dict[str, Address] = {}
        """Where each service serves its Prometheus metrics."""
        if network.security.token:
            remember_token(network.learner, network.security.token)

        flags = ["--config=-", f"--run-dir={run_dir}", f"--listen={network.listening[0]}"]
        flags += [f"--advertise={network.learner.host}", f"--weights={network.store}"]
        flags += [f"--threads={processes.learner_threads}"]
        flags += ["--watchers=1"] * has_callbacks
        if resume_from:  # The random tag makes the learner rewind once, and not on every restart.
            flags.append(f"--resume-from={resume_from}#{secrets.token_hex(4)}")
        flags = self._with_shared_flags("learner", flags)
        text = resolved.for_learner().encode()
        start_learner = self._starter("learner", flags, text)
        if resolved.config.learner.ranks == 1:
            self._slots = [_Slot(start_learner, standby.become_learner(flags, text))]
        else:  # That learner only starts its ranks, and has no use for torch.
            standby.dismiss()
            self._slots = [_Slot(start_learner, start_learner())]

        flags = [f"--learner={network.learner}", f"--threads={processes.actor_threads}"]
        clients = _clients(resolved.config, wiring)
        others = {"weights": [f"--listen={network.listening[1]}"]}
        others |= {f"actor {i + 1}": flags + wiring.client_flags for i in range(processes.actors)}
        started = {"actor 1": wiring.first_actor}
        for name, flags in (others | clients).items():
            start = self._starter(name, self._with_shared_flags(name, flags))
            self._slots.append(_Slot(start, started.get(name) or start()))

    @property
    def learner(self) -> Service:
        return self._slots[0].service

    def restart_dead_services(
        self, line: Mapping[str, float], is_finished: Callable[[], bool]
    ) -> None:
        """Restarts the services that have died.

        Raises if a service had bad input, or keeps dying while the run makes no progress. The
        learner is restarted only if it was killed, since otherwise it has reported a fatal error.
        Another service may exit with status 0 only once the run has finished.
        """
        for slot in self._slots:
            slot.age.seconds()
        ended = [slot for slot in self._slots if slot.service.process.poll() is not None]
        if self.learner.process.returncode == 0:
            return
        if any(slot.service.process.returncode == 0 for slot in ended) and is_finished():
            return
        for slot in ended:
            status = slot.service.process.returncode
            name, cause = slot.service.name, slot.service.cause_of_death()
            if status == InputError.exit_status or (status > 0 and slot.service is self.learner):
                raise slot.service.error()
            if status == 0:
                cause += " before the run had finished"
            slot.starts_without_progress = (
                slot.starts_without_progress + 1 if slot.made_no_progress(line) else 0
            )
            if slot.starts_without_progress >= _MAX_STARTS_WITHOUT_PROGRESS:
                raise RunError(
                    f"{name} failed {_MAX_STARTS_WITHOUT_PROGRESS} times in a row: {cause}"
                )
            self._announce(f"replacing {name}: {cause}", is_always_shown=slot.was_killed)
            slot.service, slot.line_at_start = slot.start(), dict(line)
            slot.age = Stopwatch()

    def wait_for_actors(self) -> None:
        """Gives the actors of a finished run a moment to tell their clients so."""
        actors = [x.service.process for x in self._slots if x.service.name.startswith("actor")]
        wait_until(lambda: all(x.poll() is not None for x in actors), _SECONDS_TO_TELL_CLIENTS)

    def stop_learner(self) -> None:
        """Stops the learner first, so that it can checkpoint while the other services run."""
        try:
            self.learner.process.terminate()
            if not self.learner.wait(SECONDS_TO_CHECKPOINT):
                self._warn(
                    "the learner did not stop; the work since its last checkpoint will be lost"
                )
        finally:
            forget_token(self.network.learner)

    def _announce(self, notice: str, is_always_shown: bool) -> None:
        """Shows a notice, at a limited rate so that many failing actors don't hide the cause."""
        if not is_always_shown:
            now = time.monotonic()
            if len(self._notices) == _MAX_NOTICES_A_MINUTE and now - self._notices[0] < 60:
                self._unannounced += 1
                return
            self._notices.append(now)
        more = f" ({self._unannounced} earlier replacements were not shown)"
        self._warn(notice + more if self._unannounced else notice)
        self._unannounced = 0

    def _with_shared_flags(self, name: str, flags: list[str]) -> list[str]:
        """Chooses the service's address for metrics, and adds the flags that every service has."""
        fixed = self._metrics_ports
        self.metrics[name] = Address(LOOPBACK, next(fixed)) if fixed else self._ports.take()
        return [*flags, f"--metrics={self.metrics[name]}", "--log-level=warning"]

    def _starter(self, name: str, flags: list[str], stdin: bytes = b"") -> Callable[[], Service]:
        kind = name.split()[0]
        module = "pronk.cli" if kind == "client" else f"pronk_{kind}"

        def start() -> Service:
            service = self._group.start(name, module, flags, stdin)
            # When CPUs are scarce the learner gets priority, since all actors wait on it.
            if kind == "client" or (kind == "actor" and not self._has_clients):
                service.lower_priority()
            return service

        return start


def _clients(config: Config, wiring: Wiring) -> dict[str, list[str]]:
    """Returns the arguments of each of the run's own clients, and opens the actors to them."""
    if not config.actors.clients:
        return {}
    entrance = wiring.open_to_clients(are_own=True)
    flags = ["connect", str(entrance.address), f"--tls-server-name={entrance.security.server_name}"]
    return {
        f"client {i + 1}": [*flags, f"--first-env-index={i * config.actors.envs_per_actor}"]
        for i in range(config.actors.clients)
    }
