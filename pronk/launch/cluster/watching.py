"""Shows a run on a cluster as `pronk train` shows one on this machine, until it ends."""

import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any

from pronk.config.run import StopConfig
from pronk.errors import RunError
from pronk.launch.cluster.problems import Problem, Teller, failure_of, problems_of
from pronk.launch.cluster.state import RunState, find_run, look
from pronk.launch.cluster.tools import Cluster, Resource
from pronk.launch.local.display import Display
from pronk.runs.ending import Ending
from pronk.runs.records import Result
from pronk.runtime.logs import entry_in
from pronk.text import escaped

_EARLIER_LINES = 40


class LearnerLog:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lines: SimpleQueue[bytes | None] = SimpleQueue()
        self._process: subprocess.Popen[bytes] | None = None
        self._pod = self._latest = self._seen_until = ""
        self._has_read_all = False

    @property
    def is_open(self) -> bool:
        return self._process is not None

    @property
    def is_loading(self) -> bool:
        """Whether the log is open, and its first lines are yet to come."""
        return self.is_open and not self._latest

    def follow(self, pod: Resource) -> None:
        """Begins to read the pod's log if there is more of it, and goes on after a lost link."""
        name, containers = pod["metadata"]["name"], pod["status"].get("containerStatuses", [])
        if not containers or "waiting" in (state := containers[0]["state"]):
            return
        if name != self._pod:
            self.close()
            self._pod, self._latest, self._has_read_all = name, "", False
        if self.is_open or self._has_read_all:
            return
        self._seen_until, self._has_read_all = self._latest, "terminated" in state
        flags = "--follow", "--timestamps", f"--tail={_EARLIER_LINES}", "--container=learner"
        self._process = self._cluster.start_kubectl("logs", name, *flags)
        self._lines = SimpleQueue()
        threading.Thread(target=_read, args=(self._process, self._lines), daemon=True).start()

    def entries(self, seconds: float) -> Iterator[dict[str, Any]]:
        """Yields the lines that have come, after waiting up to `seconds` for the first.

        A line that is not one of Pronk's JSON entries has only a `message`.
        """
        with suppress(Empty):
            while (line := self._lines.get(timeout=seconds)) is not None:
                stamp, _, text = line.decode(errors="replace").rstrip().partition(" ")
                if stamp > self._seen_until:
                    self._latest = stamp
                    yield entry_in(text) or {"message": text}
                seconds = 0
            self.close()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None


def _read(process: "subprocess.Popen[bytes]", lines: SimpleQueue[bytes | None]) -> None:
    with process:
        for line in process.stdout or ():
            lines.put(line)
    lines.put(None)


Line = dict[str, Any]

_SECONDS_WHILE_STARTING, _SECONDS_WHILE_TRAINING = 1.0, 5.0


def watch(
    cluster: Cluster, name: str, on_line: Callable[[Line], None] | None = None, quiet: bool = False
) -> list[str]:
    """Returns the closing lines. It raises if the run fails, or is unlikely ever to begin."""
    with (
        closing(Display(StopConfig(), quiet)) as display,
        closing(LearnerLog(cluster)) as log,
    ):
        return _Watcher(cluster, name, display, log, on_line).run()


class _Watcher:
    def __init__(
        self,
        cluster: Cluster,
        name: str,
        display: Display,
        log: LearnerLog,
        on_line: Callable[[Line], None] | None,
    ) -> None:
        self._cluster, self._name, self._display, self._log = cluster, name, display, log
        self._on_line, self._teller = on_line, Teller(display.warn)
        self._is_training = False
        self._closing_lines = [f"{name} has finished. To get it: {cluster.command('fetch', name)}"]

    def run(self) -> list[str]:
        state = find_run(self._cluster, self._name)
        while True:
            if not (state.job or state.outcome):
                raise RunError(f"{self._name} has been stopped; submit it again to resume it")
            self._display.heading = self._heading(state)
            for pod in state.learner_pods[-1:]:
                self._log.follow(pod)
            if state.outcome:
                while self._log.is_open:
                    self._show_log(_SECONDS_WHILE_STARTING)
                if state.outcome == "Failed":
                    raise failure_of(state)
                return self._closing_lines
            self._check_pods(state)
            is_steady = state.is_suspended or (self._is_training and self._log.is_open)
            self._show_log(_SECONDS_WHILE_TRAINING if is_steady else _SECONDS_WHILE_STARTING)
            state = self._look_again(state)

    def _look_again(self, last: RunState) -> RunState:
        try:
            return look(self._cluster, self._name)
        except RunError as error:
            self._teller.tell([Problem(f"the cluster doesn't answer, so trying again: {error}")])
            return last

    def _check_pods(self, state: RunState) -> None:
        pods = state.present_pods
        is_pending = state.jobs_without_pods or any(x["status"]["phase"] == "Pending" for x in pods)
        problems = [*problems_of(state, self._cluster.warnings() if is_pending else [])]
        for text, error, _ in problems:
            if error and not (self._is_training or self._log.is_loading):
                deleting = self._cluster.command("delete", self._name)
                self._display.warn(f"Submit it again to replace it, or stop it: {deleting}")
                raise error(text)
        self._teller.tell(problems)

    def _show_log(self, seconds: float) -> None:
        """Shows the log for that long, or until it ends."""
        deadline, was_open = time.monotonic() + seconds, self._log.is_open
        while (left := deadline - time.monotonic()) > 0 and self._log.is_open == was_open:
            for entry in self._log.entries(left):
                self._show(entry)

    def _show(self, entry: dict[str, Any]) -> None:
        if "stop" in entry:
            self._display.stop = StopConfig.model_construct(**entry["stop"])
        if line := entry.get("metrics"):
            self._is_training = bool(line.get("steps_per_second")) or self._is_training
            self._display.show({key: x for key, x in line.items() if x is not None})
            if self._on_line:
                self._on_line(line)
        elif ending := entry.get("ending"):
            run_dir = f"runs/{self._name}"
            result = Result({**ending.pop("result"), "run_dir": run_dir}, run_dir)
            fetching = self._cluster.command("fetch", self._name)
            self._closing_lines = Ending(result, self._display.stop, **ending).lines(fetching)
        elif entry.get("level") not in ("debug", "info"):
            # The cause of a critical entry comes again, with the pod's end.
            message = "" if entry.get("level") == "critical" else f"[learner] {entry['message']}"
            if text := "\n".join(filter(None, [entry.get("traceback"), message])):
                self._display.warn(escaped(text))

    def _heading(self, state: RunState) -> str:
        what = state.record.get("what", "").removeprefix("env.id=")
        lines = [f"Training {what} as {self._name}" if what else f"Training {self._name}"]
        for pod in state.learner_pods[-1:]:
            for container in pod["status"].get("initContainerStatuses", []):
                lines.append(container["state"].get("terminated", {}).get("message", ""))
        return "\n".join(filter(None, lines))
