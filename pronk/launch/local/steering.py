"""Connects the caller's callbacks to the learner, through any of the learner's restarts."""

import json
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, Queue
from typing import Any

import grpc

from pronk.config.run import Config
from pronk.errors import InputError
from pronk.launch.local.callbacks import Callback, Run, notify
from pronk.v1.learner_service_pb2 import SteerRequest, WatchRequest, WatchResponse
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub

_POLL_SECONDS = 0.02
_CALL_SECONDS = 10.0


class Steering:
    """The callbacks run on the caller's thread. Other threads watch the services and the events."""

    def __init__(self, callbacks: Sequence[Callback], run_dir: str, config: Config) -> None:
        self.run = Run(run_dir, config, self._steer)
        self._callbacks = callbacks
        self._events: Queue[WatchResponse] = Queue()
        self._settings: dict[str, Any] = {}
        self._has_stopped = False
        self._learner: LearnerServiceStub | None = None
        self._sending = threading.Lock()

    def call_back_during(
        self, supervise: Callable[[threading.Event], None], learner: LearnerServiceStub
    ) -> None:
        """Calls the callbacks until `supervise` has ended and they have had every event.

        `supervise` must return once its event is set, and `learner`'s channel must be closed next.
        """
        self._learner, is_over = learner, threading.Event()
        reader = threading.Thread(target=self._read, args=[learner, is_over], daemon=True)
        reader.start()
        with ThreadPoolExecutor(1, "supervisor") as thread:
            supervising = thread.submit(supervise, is_over)
            try:
                while not supervising.done():
                    self._call_back()
                supervising.result()
            finally:
                self._learner = None
                is_over.set()
        reader.join()
        while not self._events.empty():
            self._call_back()

    def _call_back(self) -> None:
        try:
            event = self._events.get(timeout=_POLL_SECONDS)
        except Empty:
            return
        for callback in self._callbacks:
            notify(callback, self.run, event)

    def _read(self, learner: LearnerServiceStub, is_over: threading.Event) -> None:
        while not is_over.wait(_POLL_SECONDS):
            with suppress(grpc.RpcError, ValueError):  # A closed channel raises the second.
                events = learner.Watch(WatchRequest())
                next(events, None)
                self._steer(SteerRequest())  # A restarted learner may lack the latest changes.
                for event in events:
                    self._events.put(event)

    def _steer(self, request: SteerRequest) -> None:
        """Sends a request, or all the earlier ones again if it is empty."""
        with self._sending:
            if request == SteerRequest():
                request.settings_json, request.stop = json.dumps(self._settings), self._has_stopped
            try:
                if learner := self._learner:
                    learner.Steer(request, timeout=_CALL_SECONDS)
            except grpc.RpcError as error:  # Otherwise the learner has finished, or is restarting.
                if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                    raise InputError(error.details()) from None
            self._settings |= json.loads(request.settings_json or "{}")
            self._has_stopped |= request.stop
