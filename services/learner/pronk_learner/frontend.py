"""The learner's networking. It runs on its own thread, behind an interface for the update loop."""

import asyncio
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import safetensors.numpy
from torch import Tensor

from pronk.data.spaces import Spaces
from pronk.data.tensors import Readback
from pronk.host.resources import machine_cpus, most_connections, usable_cpus
from pronk.models.weights import to_arrays
from pronk.runs.directory import Incarnation
from pronk.runtime.address import Address
from pronk.runtime.rpc import Listener, serving
from pronk.v1.learner_service_pb2 import Failure, GetStatusResponse
from pronk.v1.learner_service_pb2_grpc import add_LearnerServiceServicer_to_server
from pronk.v1.ranks_pb2 import Begin
from pronk.v1.version_pb2 import Version
from pronk.wire.chunks import ChunkDecoder
from pronk.wire.spaces import encode_spaces
from pronk_learner import SERVICE
from pronk_learner.ingest.credit import make_pool
from pronk_learner.ingest.failures import Failures
from pronk_learner.ingest.graphs import GraphAnswers
from pronk_learner.ingest.intake import Intake
from pronk_learner.ingest.ordered import OrderedIntake
from pronk_learner.ingest.registry import ActorRegistry
from pronk_learner.ingest.service import LearnerService
from pronk_learner.ingest.watchers import Watchers
from pronk_learner.outputs.publisher import Publisher
from pronk_learner.state import metrics
from pronk_learner.state.events import Event, MetricsMeasured, RunLoaded
from pronk_learner.state.shared import SharedState

_CONNECTIONS_FOR_OTHERS = 16
"""Connections kept free for `pronk status`, and for telling an actor that the learner is full."""


class Frontend:
    """Runs the gRPC service, the intake and the publisher on an asyncio event loop.

    Those objects aren't thread-safe, so other threads reach them only through this class.
    """

    def __init__(
        self,
        incarnation: Incarnation,
        listener: Listener,
        stores: Sequence[Address],
        state: SharedState,
    ) -> None:
        self._config = config = incarnation.config
        self._version = partial(Version, run=incarnation.run, incarnation=incarnation.number)
        self._run_progress, self._supervisor = state.progress, state.supervisor
        self._latest: RunLoaded | MetricsMeasured = RunLoaded({}, None)
        state.events.subscribe(self._keep_latest)
        self._failures = Failures(config.actors.patience_seconds)
        start = self._version(batches=state.progress.batches)
        self._intake = (
            OrderedIntake(config, start, state)
            if config.reproducible and not config.is_offline
            else Intake(config, start, state, make_pool(config, start.batches))
        )
        self._rank_group, self.evaluations = self._intake.rank_group, self._intake.evaluations
        if incarnation.resumed:
            self._intake.spaces = incarnation.resumed.spaces.padded_to(config.env.max_entities)
        self._listener = listener
        self._offered_at = 0.0
        self._publisher = Publisher(stores, listener.security, self._intake, config.learner)
        metrics.REPLICAS.set_function(self._intake.replicas.current.__len__)
        capacity = most_connections() - _CONNECTIONS_FOR_OTHERS - config.learner.ranks
        if config.reproducible:
            capacity = config.actors.count or 0
        registry = ActorRegistry(
            incarnation.run, incarnation.number, config.first_actor_slot, capacity
        )
        if incarnation.number > 1 and not listener.address.is_loopback():
            registry.expect_earlier_actors()
        self._loop = asyncio.new_event_loop()
        self._watchers = Watchers(self._loop)
        state.events.subscribe(self._watchers.listen)
        self._service = LearnerService(
            str(stores[0]), registry, self._intake, self._watchers, self._status, self._actor_failed
        )
        # These threads pack weights, resolve names and probe stores. We start them all now, because
        # the default executor would add threads at unpredictable times.
        self._loop.set_default_executor(_started_threads(4))
        self._closing = asyncio.Event()
        self.shards = self._intake.sharder.leader_shards

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Runs the event loop on a thread for the length of the `with` block."""

        def run() -> None:
            self._loop.run_until_complete(self._serve())

        thread = self._supervisor.start("frontend", run)
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(self._closing.set)
            thread.join()

    def use_spaces(self, spaces: Spaces) -> None:
        """Sets the run's spaces, which no actor will bring. Call it before `wait_until_ready`."""
        self._intake.spaces = self._intake.spaces or spaces

    def wait_until_ready(self, watchers: int) -> Spaces | None:
        """Waits for the ranks and `watchers`, and returns the spaces, or None if interrupted."""
        while not self._supervisor.interrupted():
            has_ranks = len(self._rank_group) == self._rank_group.size
            if self._intake.spaces and has_ranks and len(self._watchers) >= watchers:
                return self._intake.spaces
            time.sleep(0.005)
        return None

    def invite(self, spaces: Spaces, device: str, rendezvous: Address) -> None:
        """Sends the followers the config, the spaces and where to join torch.distributed."""
        begin = Begin(
            config_json=self._config.model_dump_json(),
            spaces=encode_spaces(spaces),
            rendezvous=str(rendezvous),
            device=device,
        )
        self._loop.call_soon_threadsafe(self._rank_group.begin, begin)

    @property
    def actor_failure(self) -> Failure | None:
        """The latest failure that an actor has reported."""
        return self._failures.latest

    def expect(self, decoder: ChunkDecoder, may_be_infinite: Collection[str]) -> None:
        """Sets how to decode chunks and which weights may be infinite. Call before `publish`."""
        self._publisher.may_be_infinite = may_be_infinite
        # Actors that others start, as Slurm does, may have CPUs that the learner can't use.
        cpus = usable_cpus() if self._listener.address.is_loopback() else machine_cpus()
        self._loop.call_soon_threadsafe(self._intake.expect, decoder, cpus)

    def serve_graphs(self, answers: GraphAnswers) -> None:
        """Sets the answers to actors that ask for the policy's graphs. Call before `publish`."""
        self._service.graph_answers = answers

    def use_float32(self) -> None:
        """Publishes exact weights from now on, and tells the actors to get the graphs again."""
        self._publisher.use_float32()
        self._intake.is_in_float32 = True

    def publish(self, batches: int, weights: Callable[[], Mapping[str, Tensor]]) -> None:
        """Publishes the weights, as trained on `batches` batches.

        While over half of the credit is already waiting as full batches, new grants aren't urgent,
        so this publishes at most once every `learner.publish_every_seconds`.
        """
        if isinstance(self._intake, OrderedIntake):
            self._loop.call_soon_threadsafe(self._intake.keep, batches, self._blob(weights()))
            return
        pace = self._run_progress.pace
        lag = pace.max_lag if pace else self._config.lag_for(1)
        has_backlog = self._run_progress.released_batches > max(2, (lag + 1) // 2)
        now = time.monotonic()
        if not has_backlog or now >= self._offered_at + self._config.learner.publish_every_seconds:
            self._offered_at, version = now, self._version(batches=batches)
            self._loop.call_soon_threadsafe(self._publisher.offer, version, Readback(weights()))

    def check_goal(self, weights: Mapping[str, Tensor]) -> None:
        """Has an actor play `weights`, and waits until the run's progress has the result."""
        progress, steps = self._run_progress, self._run_progress.env_steps
        self._loop.call_soon_threadsafe(self._intake.check_goal, self._blob(weights))
        # If the steps have changed, this check is over and the next one is already due.
        while progress.should_train() and progress.is_checking and progress.env_steps == steps:
            if self._supervisor.interrupted():
                return
            time.sleep(0.005)

    def add_to_pool_if_due(self, weights: Callable[[], Mapping[str, Tensor]]) -> None:
        """In self-play, makes the present policy an opponent every `self_play.every_steps`."""
        progress = self._run_progress
        if progress.league and progress.league.wants_member(steps := progress.env_steps):
            blob = self._blob(weights())
            with progress.transaction:
                progress.league.add_member(steps, blob)

    def finish(self, stopped_by: str) -> None:
        """Tells the actors and the other ranks that the run is over."""
        self._loop.call_soon_threadsafe(self._rank_group.dismiss, stopped_by)
        self._loop.call_soon_threadsafe(self._intake.finish, stopped_by)

    def _blob(self, weights: Mapping[str, Tensor]) -> bytes:
        return safetensors.numpy.save(to_arrays(weights, self._publisher.may_be_infinite))

    async def _serve(self) -> None:
        add_service = partial(add_LearnerServiceServicer_to_server, self._service)
        async with serving(self._listener, SERVICE, add_service):
            jobs = (
                self._closing.wait(),
                self._intake.watch_leases(),
                self._publisher.pack_offers(),
                self._publisher.follow_replicas(),
            )
            tasks = [asyncio.ensure_future(job) for job in jobs]
            done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            self._rank_group.dismiss(None)
            await self._watchers.close()
            for task in pending:
                task.cancel()
            await asyncio.wait(pending)
            done.pop().result()

    def _actor_failed(self, failure: Failure) -> None:
        if error := self._failures.add(failure, self._run_progress.env_steps):
            self._supervisor.wind_down(error)

    def _keep_latest(self, event: Event) -> None:
        if isinstance(event, RunLoaded | MetricsMeasured):
            self._latest = event

    def _status(self) -> GetStatusResponse:
        return GetStatusResponse(
            version=self._version(batches=self._run_progress.batches),
            actors=self._run_progress.actors,
            metrics={name: x for name, x in self._latest.line.items() if x is not None},
            advice=self._latest.advice,
            replicas=len(self._intake.replicas.current),
            actor_failure=self._failures.latest,
            ranks=len(self._rank_group),
            required_ranks=self._rank_group.size,
        )


def _started_threads(count: int) -> ThreadPoolExecutor:
    """Returns a thread pool whose threads have all been started."""
    pool, barrier = ThreadPoolExecutor(count, "frontend"), threading.Barrier(count)
    for _ in range(count):
        pool.submit(barrier.wait)
    return pool
