"""A follower, which is any rank but 0. It trains on the shards that the leader assigns it."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from queue import Queue
from typing import TYPE_CHECKING

import grpc
import torch

import pronk
from pronk.config.loading import parse_config
from pronk.data.chunk import Shapes
from pronk.errors import InputError, LostRankError, PronkError, RunError, describe
from pronk.runtime.address import Address
from pronk.runtime.program import stop_signals
from pronk.runtime.retrying import Outage
from pronk.runtime.rpc import Listener, open_async_channel, serving, with_token
from pronk.v1.learner_service_pb2 import FollowRequest
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub
from pronk.v1.ranks_pb2 import Begin, Leaving, Offer
from pronk.wire.chunks import ChunkDecoder
from pronk.wire.spaces import decode_spaces
from pronk_learner import SERVICE
from pronk_learner.ranks import rendezvous
from pronk_learner.ranks.address import RankAddress
from pronk_learner.ranks.relay import Relay
from pronk_learner.state.supervisor import Supervisor
from pronk_learner.training.device import choose_device
from pronk_learner.training.policies import make_trainer
from pronk_learner.training.prefetcher import BatchPrefetcher, Shard

if TYPE_CHECKING:
    from pronk.v1.learner_service_pb2_grpc import LearnerServiceAsyncStub

log = logging.getLogger(__name__)

_SECONDS_FOR_ERROR_REPORTS = 1.0


class FollowerRank:
    """One follower process. It connects to the leader, relays for its actors, and trains.

    Only the leader saves checkpoints, so a follower can exit even in the middle of an update.
    """

    def __init__(self, leader: Address, listener: Listener, rank_address: RankAddress) -> None:
        self._leader = leader
        self._listener = listener
        self._rank_address = rank_address
        self._requests: asyncio.Queue[FollowRequest] = asyncio.Queue()
        self._shards: Queue[Shard | None] = Queue()
        self._has_begun = False
        self._signal: int | None = None

    async def run(self) -> int | None:
        """Returns None once the run has finished, or the number of the signal that ended it."""
        self._loop, security = asyncio.get_running_loop(), self._listener.security
        self._ended: asyncio.Future[None] = self._loop.create_future()
        for number in stop_signals():
            self._loop.add_signal_handler(number, self._stop, number)
        async with open_async_channel(self._leader, security) as channel:
            stub = with_token(LearnerServiceStub(channel), security.token)
            self._relay = Relay(stub)
            async with serving(self._listener, SERVICE, self._relay.add_to) as bound:
                self._relay.address = str(bound._replace(host=self._rank_address.host))
                ends = {asyncio.ensure_future(self._follow(stub)), self._ended}
                done, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                if not self._signal:
                    done.pop().result()
        return self._signal

    async def _follow(self, stub: "LearnerServiceAsyncStub") -> None:
        outage = Outage("the leading rank", self._leader, self._listener.security)
        while not self._has_begun:
            try:
                async for response in stub.Follow(self._outgoing_requests()):
                    if response.HasField("finish"):
                        return
                    if response.HasField("begin"):
                        self._has_begun = True
                        work = partial(self._train_and_report_errors, response.begin)
                        threading.Thread(target=work, name="trainer", daemon=True).start()
                    else:
                        share, parts = response.share, self._relay.take(response.share)
                        counts = share.batches, share.trained_steps, share.first
                        self._shards.put(Shard(*counts, parts, Counter(), share.schedules_json))
            except grpc.aio.AioRpcError as error:
                if not self._has_begun:
                    await asyncio.to_thread(outage.wait_out, error)
        raise LostRankError("the leading rank has gone")

    async def _outgoing_requests(self) -> AsyncIterator[FollowRequest]:
        self._requests = asyncio.Queue()  # A failed call may still be reading the old queue.
        requests = self._requests
        yield FollowRequest(offer=Offer(release=pronk.__version__, address=self._relay.address))
        while True:
            yield await requests.get()

    def _stop(self, signal_number: int) -> None:
        """Handles a signal. If training has begun, we stay until the leader has checkpointed."""
        self._signal = signal_number
        self._requests.put_nowait(FollowRequest(leaving=Leaving()))
        if not (self._has_begun or self._ended.done()):
            self._ended.set_result(None)

    def _train_and_report_errors(self, begin: Begin) -> None:
        try:
            self._train(begin)
        except Exception as error:
            if not isinstance(error, PronkError):
                log.exception("this rank has failed")
                error = RunError(describe(error))
            if not isinstance(error, LostRankError):
                leaving = Leaving(cause=str(error), is_bad_input=isinstance(error, InputError))
                notice = FollowRequest(leaving=leaving)
                self._loop.call_soon_threadsafe(self._requests.put_nowait, notice)
            # Give our error time to reach the leader, or the leader's message time to reach us.
            time.sleep(_SECONDS_FOR_ERROR_REPORTS)
            with suppress(RuntimeError):  # The event loop is closed if the leader ended first.
                self._loop.call_soon_threadsafe(self._ended.set_exception, error)

    def _train(self, begin: Begin) -> None:
        torch.set_flush_denormal(True)
        config = parse_config(begin.config_json, "the leader's config")
        spaces, size = decode_spaces(begin.spaces), config.learner.ranks
        device = choose_device(begin.device, self._rank_address.local_rank)
        log.info("training as rank %d of %d, on %s", begin.rank, size, device)
        leader = Address.parse(begin.rendezvous)
        rendezvous.follow(leader, self._rank_address.host, begin.rank, size, device)
        trainer, supervisor = make_trainer(config, spaces, device, None), Supervisor()
        shapes = Shapes.of_all(trainer.networks)
        self._relay.expect(ChunkDecoder(config, spaces, shapes), config.algo.most_lag)
        trainer.copy_leader()  # The leader publishes only after this, so no chunk comes earlier.
        prefetcher = BatchPrefetcher(self._shards, config, trainer, supervisor)
        while not supervisor.interrupted():
            if ready := prefetcher.next_batch():
                trainer.follow_schedules(ready.shard.schedules_json)
                trainer.train(ready.batch, ready.shard.batches, ready.shard.trained_steps)
