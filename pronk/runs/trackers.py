"""The program that drives one tracker's client, for tracking.py.

Its arguments are the tracker's name, the run's id and the run's title. Each line of its input is a
call of one of the tracker's methods, as a JSON list. The clients' own environment variables say
where to log.
"""

import json
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

from pronk.errors import describe
from pronk.text import one_line

_PROJECT = "pronk"
_SECONDS_BETWEEN_TRIES = 10.0
_TIMEOUT_SECONDS = 15


class WandB:
    def __init__(self, run: str, title: str) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self._video, self._exit_code = wandb.Video, 0
        self._run: Any = wandb.init(
            id=run,
            resume="allow",
            name=os.environ.get("WANDB_NAME", title),
            project=os.environ.get("WANDB_PROJECT", _PROJECT),
            settings=wandb.Settings(console="off", silent=True, init_timeout=_TIMEOUT_SECONDS),
        )
        # The tracker's own step may only increase, but `env_steps` goes back on a resume.
        self._run.define_metric("*", step_metric="env_steps")

    def log_config(self, settings: dict[str, Any]) -> None:
        self._run.config.update(settings, allow_val_change=True)
        self._exit_code = 1

    def log_line(self, line: dict[str, float]) -> None:
        self._run.log(line)

    def log_video(self, path: str, env_steps: int) -> None:
        video = self._video(path, format="gif" if path.lower().endswith(".gif") else "mp4")
        self._run.log({"video": video, "env_steps": env_steps})

    def ping(self) -> None:
        """Does nothing, since this client waits for its server by itself."""

    def mark_finished(self) -> None:
        self._exit_code = 0

    def close(self) -> None:
        self._run.finish(self._exit_code)


class MLflow:
    def __init__(self, run: str, title: str) -> None:
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")  # `Relay` tries again.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", str(_TIMEOUT_SECONDS))
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        import mlflow

        self._entities, self._client = mlflow.entities, mlflow.MlflowClient()
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
        found = self._client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else self._client.create_experiment(name)
        earlier = self._client.search_runs([experiment], f"tags.pronk_run = '{run}'")
        tracked = earlier or [self._client.create_run(experiment, None, {"pronk_run": run}, title)]
        self._id, self._parameters = tracked[0].info.run_id, dict(tracked[0].data.params)
        self._last_status: str | None = None

    def log_config(self, settings: dict[str, Any]) -> None:
        """MLflow's parameters can't change, so a setting's later value is a tag."""
        texts = {key: x if isinstance(x, str) else json.dumps(x) for key, x in settings.items()}
        new = {key: x for key, x in texts.items() if key not in self._parameters}
        changed = {key: x for key, x in texts.items() if self._parameters.get(key, x) != x}
        self._client.log_batch(
            self._id,
            params=[self._entities.Param(*item) for item in new.items()],
            tags=[self._entities.RunTag(*item) for item in changed.items()],
        )
        self._client.update_run(self._id, "RUNNING")
        self._last_status = "KILLED"
        self._parameters |= new | dict.fromkeys(changed, "")  # So that a change back is tagged too.

    def log_line(self, line: dict[str, float]) -> None:
        now, step = int(1000 * time.time()), int(line["env_steps"])
        names = {key: re.sub(r"[^\w /-]|(?<=/)/|/$", "_", key)[:250] for key in line}
        metrics = [self._entities.Metric(names[key], x, now, step) for key, x in line.items()]
        self._client.log_batch(self._id, metrics)

    def log_video(self, path: str, env_steps: int) -> None:
        self._client.log_artifact(self._id, path, f"videos/{env_steps}")

    def ping(self) -> None:
        self._client.get_run(self._id)

    def mark_finished(self) -> None:
        self._last_status = "FINISHED"

    def close(self) -> None:
        if self._last_status:
            self._client.set_terminated(self._id, self._last_status)


class Relay:
    """Makes the calls of its input in order, and waits while the tracker is down."""

    def __init__(self, name: str) -> None:
        self._name, self._causes = name, set[str]()
        self._calls, self._has_ended = SimpleQueue[list[Any]](), threading.Event()
        threading.Thread(target=self._read, daemon=True).start()

    def run(self, connect: Callable[[], Any]) -> int:
        """Returns the exit status, which is 0 if every call was made."""
        tracker, status, method = self._once_it_works(connect), 0, ""
        while method != "close":
            method, *arguments = self._calls.get()
            call = partial(getattr(tracker, method), *arguments)
            if not self._works(call):
                self._once_it_works(tracker.ping)
                if not self._works(call):  # The tracker is up, so it refuses this call for good.
                    status = 1
        return status

    def _read(self) -> None:
        for line in sys.stdin.buffer:
            self._calls.put(json.loads(line))
        self._calls.put(["close"])
        self._has_ended.set()

    def _works(self, call: Callable[[], Any]) -> bool:
        try:
            call()
        except Exception as error:
            self._warn(error)
            return False
        return True

    def _once_it_works(self, call: Callable[[], Any]) -> Any:
        """Tries again and again. Once the input has ended, the next failure exits."""
        while True:
            is_last_try = self._has_ended.is_set()
            try:
                return call()
            except Exception as error:
                self._warn(error)
            if is_last_try:
                sys.exit(1)
            self._has_ended.wait(_SECONDS_BETWEEN_TRIES)

    def _warn(self, error: Exception) -> None:
        if type(error).__name__ not in self._causes:
            self._causes.add(type(error).__name__)
            print(f"can't log to {self._name}: {one_line(describe(error))}", flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The learner still has its last line to send.
    _, kind, *names = sys.argv
    sys.exit(Relay(kind).run(partial({"wandb": WandB, "mlflow": MLflow}[kind], *names)))
