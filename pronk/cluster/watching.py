"""Shows a run on a cluster as `pronk train` shows one on this machine, until it ends."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from pronk.cluster.learner_log import LearnerLog
from pronk.cluster.problems import Problem, Teller, failure_of, problems_of
from pronk.cluster.state import RunState, find_run, look
from pronk.cluster.tools import Cluster
from pronk.config.run import StopConfig
from pronk.errors import RunError
from pronk.local.display import Display
from pronk.runs.ending import Ending
from pronk.runs.records import Result
from pronk.text import escaped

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
            if not state.job:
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
            is_steady = self._is_training and self._log.is_open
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
        is_pending = not state.learner_pods or any(x["status"]["phase"] == "Pending" for x in pods)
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
        actors = sum(x["spec"]["replicas"] for x in state.of_kind("Deployment", "actors"))
        what = state.record.get("what", "").removeprefix("env.id=")
        lines = [f"Training {what} as {self._name}, with {actors} actor{'s' * (actors != 1)}"]
        for pod in state.learner_pods[-1:]:
            for container in pod["status"].get("initContainerStatuses", []):
                lines.append(container["state"].get("terminated", {}).get("message", ""))
        return "\n".join(filter(None, lines))
