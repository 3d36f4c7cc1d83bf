"""`pronk.Callback`, and the `Run` through which a callback steers training."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pronk.config.layers import merged
from pronk.config.live import ATTRIBUTE, changed_live
from pronk.config.run import Config
from pronk.errors import InputError
from pronk.runs.records import Record, Result
from pronk.v1.learner_service_pb2 import SteerRequest, WatchResponse


class Run:
    """A run in progress. Its changes are logged in changes.jsonl, and survive a resume."""

    def __init__(self, run_dir: str, config: Config, send: Callable[[SteerRequest], None]) -> None:
        self.run_dir = run_dir
        self.config = config
        """The run's config, with the changes that callbacks have asked for, but no curriculum's."""
        self._send = send

    def set(self, settings: Mapping[str, Any]) -> None:
        """Changes settings by dotted key, as in `{"algo.lr": 1e-4}`.

        Raises:
            InputError: a value is bad, or its setting can't change during a run.
        """
        self._change(dict(_by_dotted_key(merged({}, settings))))

    def set_env(self, **attributes: Any) -> None:
        """Sets attributes of every actor's environments, each at its next reset.

        Raises:
            InputError: the environment has no such attribute, or a value is not plain data.
        """
        self._change({ATTRIBUTE + name: value for name, value in attributes.items()})

    def stop(self) -> None:
        """Ends the run with a checkpoint. Its result's `stopped_by` is "callback"."""
        self._send(SteerRequest(stop=True))

    def _change(self, settings: dict[str, Any]) -> None:
        text = json.dumps(settings, default=_from_array)
        config = changed_live(self.config, json.loads(text))
        self._send(SteerRequest(settings_json=text))
        self.config = config


class Callback:
    """Override any of these methods. They are called in order, on the thread of `pronk.train`.

    Training goes on meanwhile, so a slow method only delays the next calls. If one raises, the run
    saves a checkpoint and `pronk.train` raises that error.
    """

    def on_metrics(self, run: Run, line: dict[str, Any]) -> None:
        """Gets each line of metrics.jsonl."""

    def on_evaluation(self, run: Run, evaluation: dict[str, Any]) -> None:
        """Gets an evaluation's `checkpoint`, `env_steps`, `return_mean`, `returns` and more."""

    def on_checkpoint(self, run: Run, checkpoint: str) -> None:
        """Gets the name of a checkpoint that has been saved, as `pronk.load_policy` takes it."""

    def on_end(self, run: Run, result: Result) -> None:
        """Gets what `pronk.train` is about to return."""


def checked_callbacks(given: Callback | Iterable[Callback] | None) -> tuple[Callback, ...]:
    callbacks = tuple(given or ()) if isinstance(given, Iterable | None) else (given,)
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise InputError(
                f"each callback should be an instance of a subclass of pronk.Callback, as in "
                f"callbacks=[MyCallback()], not {callback!r}"
            )
    return callbacks


def notify(callback: Callback, run: Run, event: WatchResponse) -> None:
    match event.WhichOneof("kind"):
        case "metrics_json":
            callback.on_metrics(run, json.loads(event.metrics_json))
        case "evaluation_json":
            callback.on_evaluation(run, Record(json.loads(event.evaluation_json)))
        case "checkpoint":
            callback.on_checkpoint(run, event.checkpoint)


def _by_dotted_key(nested: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for name, value in nested.items():
        if isinstance(value, Mapping) and prefix != ATTRIBUTE:
            yield from _by_dotted_key(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _from_array(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise InputError(
            "a setting or an attribute should be a number, text, a list or a mapping, which a "
            f"config can hold, not a {type(value).__name__}"
        )
    return value.tolist()
