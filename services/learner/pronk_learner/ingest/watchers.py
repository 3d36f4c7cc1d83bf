"""Passes the run's events to the callers of `Watch`, such as a launcher that has callbacks."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import suppress

from pronk.v1 import learner_service_pb2 as pb
from pronk_learner.state.events import CheckpointEvaluated, CheckpointSaved, Event, MetricsMeasured

_MAX_UNSENT_EVENTS = 10_000
_SECONDS_TO_DRAIN = 5.0


class Watchers:
    """Call `listen` on any thread, and the rest on the event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._outboxes: set[asyncio.Queue[pb.WatchResponse | None]] = set()

    def __len__(self) -> int:
        return len(self._outboxes)

    def listen(self, event: Event) -> None:
        if self._outboxes and (response := _response(event)):
            self._loop.call_soon_threadsafe(self._send, response)

    async def responses(self) -> AsyncGenerator[pb.WatchResponse, None]:
        """Yields one watcher's responses, of which the first is empty."""
        self._outboxes.add(outbox := asyncio.Queue[pb.WatchResponse | None]())
        try:
            yield pb.WatchResponse()
            while response := await outbox.get():
                yield response
        finally:
            self._outboxes.remove(outbox)

    async def close(self) -> None:
        """Ends the calls, once they have sent the events that are waiting."""
        for outbox in self._outboxes:
            outbox.put_nowait(None)
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_DRAIN):
                while self._outboxes:
                    await asyncio.sleep(0.005)

    def _send(self, response: pb.WatchResponse) -> None:
        for outbox in self._outboxes:
            if outbox.qsize() < _MAX_UNSENT_EVENTS:
                outbox.put_nowait(response)


def _response(event: Event) -> pb.WatchResponse | None:
    match event:
        case MetricsMeasured(line):
            return pb.WatchResponse(metrics_json=json.dumps(line))
        case CheckpointSaved(name):
            return pb.WatchResponse(checkpoint=name)
        case CheckpointEvaluated(name, env_steps, result):
            found = {"checkpoint": name, "env_steps": env_steps, **result.model_dump()}
            return pb.WatchResponse(evaluation_json=json.dumps(found))
    return None
