import math
import random
from collections import Counter
from functools import partial

import numpy as np
import pytest

from pronk.data.chunk import Chunk
from pronk.errors import InputError
from pronk_learner.ingest.credit import (
    ActorCredit,
    ChunkSlice,
    PacedPool,
    StrictPool,
    Verdict,
    make_pool,
)
from tests.support.pipeline import make_config

Paced = partial(PacedPool, drop_lag=math.inf)


def part(version, envs=4, first_id=0):
    return ChunkSlice(version, Chunk(*[np.arange(first_id, first_id + envs)[None]] * 11))


def started(max_lag, num_actors, kind=StrictPool):
    pool = kind(batch_envs=4, chunk_envs=4, max_lag=max_lag, next_batch=0)
    pool.published = 0
    actors = [ActorCredit() for _ in range(num_actors)]
    for actor in actors:
        pool.ask(actor)
    return pool, actors


def simulate(kind, batch_envs, chunk_envs, max_lag, paces, update_seconds, seconds=30):
    """Runs actors of the given paces. Returns their chunks, and each unroll's lag."""
    pool = kind(batch_envs, chunk_envs, max_lag, next_batch=0)
    pool.published = 0
    pace = {ActorCredit(): seconds for seconds in paces}
    for actor in pace:
        pool.ask(actor)
    working, unsent, released, busy_until, made = {}, {}, [], None, 0
    chunks, lags = Counter(), {}
    for now in np.arange(0, seconds, 0.01):
        for actor, version in pool.grants(now):
            fresh = version, now + pace[actor] * random.uniform(0.5, 1.5)
            working[actor] = unsent.pop(actor, fresh)
        for actor in [actor for actor, (_, due) in working.items() if due <= now]:
            sent = working.pop(actor)
            verdict = pool.deliver(actor, part(sent[0], chunk_envs, made), now)
            assert verdict is not Verdict.STALE
            if verdict is Verdict.NO_ROOM:
                unsent[actor] = sent
            else:
                made += chunk_envs
                chunks[actor] += 1
            pool.ask(actor)
        released += pool.batches()
        assert made - len(lags) <= (1 if kind is StrictPool else 2) * (max_lag + 1) * batch_envs
        if released and busy_until is None:
            busy_until = now + update_seconds
        elif released and now >= busy_until:
            number, slices = released.pop(0)
            ids = {i: number - p.version for p in slices for i in p.unrolls.valid[0]}
            assert len(ids) == batch_envs
            assert not ids.keys() & lags.keys()
            lags |= ids
            pool.published, busy_until = number + 1, None
    return [chunks[actor] for actor in pace], list(lags.values())


@pytest.mark.parametrize("kind", [StrictPool, Paced], ids=["strict", "paced"])
@pytest.mark.parametrize("seed", range(20))
def test_any_valid_sizes_flow_with_bounded_memory_and_starve_no_actor(kind, seed):
    random.seed(seed)
    while True:
        batch, chunk, max_lag = random.randint(1, 12), random.randint(1, 12), random.randint(0, 4)
        try:
            make_config(steps=1, envs=chunk, algo={"batch_steps": batch, "max_lag": max_lag})
            break
        except InputError:
            pass
    paces = [random.choice([0.02, 0.1, 0.5]) for _ in range(random.randint(1, 6))]
    sizes = batch, chunk, max_lag
    chunks, lags = simulate(kind, *sizes, paces, random.choice([0.01, 0.05]), seconds=45)
    assert min(chunks) >= (5 if kind is Paced else 3)  # Slow actors get few strict turns.
    assert min(lags) >= 0
    assert max(lags) <= max_lag or kind is Paced


@pytest.mark.parametrize(
    ("algo", "kind"),
    [
        *(({"name": name}, PacedPool) for name in ("impala", "appo", "dqn")),
        *(({"name": name}, StrictPool) for name in ("ppo", "a3c")),
        ({"drop_lag": "off"}, PacedPool),
        ({"drop_lag": 4, "max_lag": 4}, StrictPool),
    ],
)
def test_only_on_policy_algorithms_wait_for_slow_actors(algo, kind):
    config = make_config(algo={**algo, "minibatch_steps": 32})
    assert type(make_pool(config, 0)) is kind


@pytest.mark.parametrize(("fast", "slow"), [(3, 1), (1, 1), (1, 6)])
@pytest.mark.parametrize("max_lag", [1, 4])
@pytest.mark.parametrize("slowness", [4, 100])
def test_slow_actors_cost_the_fast_ones_nothing(fast, slow, max_lag, slowness):
    random.seed(0)
    alone, _ = simulate(Paced, 4, 4, max_lag, [0.04] * fast, 0.02, seconds=60)
    paces = [0.04 * slowness] * slow + [0.04] * fast
    mixed, lags = simulate(Paced, 4, 4, max_lag, paces, 0.02, seconds=60)
    assert sum(mixed) > 0.9 * sum(alone)
    assert min(mixed) >= 5
    assert max(lags) > max_lag


@pytest.mark.parametrize(("batch_envs", "max_lag"), [(8, 0), (4, 1)])
def test_where_batches_wait_a_slow_actor_gets_few_turns(batch_envs, max_lag):
    random.seed(0)
    alone, _ = simulate(StrictPool, batch_envs, 4, max_lag, [0.01] * 3, 0.02, seconds=100)
    mixed, lags = simulate(StrictPool, batch_envs, 4, max_lag, [1, *[0.01] * 3], 0.02, seconds=100)
    assert sum(mixed) > 0.9 * sum(alone)
    assert (mixed[0] >= 5, max(lags)) == (True, max_lag)


def test_a_slow_actor_waits_from_the_chunk_that_shows_it_to_be_slow():
    random.seed(0)
    mixed, _ = simulate(StrictPool, 8, 4, 0, [2, *[0.01] * 3], 0.02, seconds=15)
    assert mixed[0] == 2


def test_late_chunks_beyond_twice_the_room_wait_with_their_actors():
    pool, actors = started(max_lag=0, num_actors=4, kind=Paced)
    granted = [actor for now in (0, 6, 12, 18) for actor, _ in pool.grants(now)]
    assert (granted, pool.expired_leases) == (actors, 3)
    verdicts = [pool.deliver(actor, part(0), 20).name for actor in actors]
    assert verdicts == ["QUEUED", "NO_ROOM", "NO_ROOM", "QUEUED"]


@pytest.mark.parametrize("kind", [StrictPool, Paced], ids=["strict", "paced"])
def test_a_slow_learner_serves_many_actors_in_turn_and_within_the_lag(kind):
    chunks, lags = simulate(kind, 8, 4, 3, [0.02, 0.1] * 25, update_seconds=0.2)
    assert max(chunks) - min(chunks) <= 2
    assert np.percentile(lags, 95) == 3


def test_nothing_is_granted_before_there_are_weights():
    pool, _ = started(max_lag=1, num_actors=1)
    pool.published = None
    assert not list(pool.grants(0))


def test_a_strict_lease_lasts_until_its_stream_closes_and_its_chunk_may_then_be_stale():
    pool, (slow, other) = started(max_lag=0, num_actors=2)
    assert list(pool.grants(0)) == [(slow, 0)]
    assert list(pool.grants(10_000)) == []
    pool.withdraw(slow)
    assert list(pool.grants(10_000)) == [(other, 0)]
    assert pool.deliver(other, part(0), 10_001) is Verdict.QUEUED
    assert len(list(pool.batches())) == 1
    assert pool.deliver(slow, part(0), 10_002) is Verdict.STALE


def test_two_chunks_that_were_cut_short_show_how_slow_an_actor_is():
    actor = ActorCredit()
    for _ in range(2):
        actor.record_chunk(0.5, filled=1 / 32)
    assert actor.chunk_seconds == 16
    assert actor.is_slower_than(15)


def test_an_actor_that_leaves_frees_its_credit():
    pool, (first, second, third) = started(max_lag=0, num_actors=3)
    list(pool.grants(0))
    pool.withdraw(second)
    pool.withdraw(first)
    assert list(pool.grants(0)) == [(third, 0)]


def two_ranks(max_lag, actors_ranks):
    pool = StrictPool(batch_envs=8, chunk_envs=4, max_lag=max_lag, next_batch=0)
    pool.published = 0
    actors = [ActorCredit(rank) for rank in actors_ranks]
    for actor in actors:
        pool.ask(actor)
    return pool, actors


def shares(batches):
    return [[p.rank for p in batch.slices for _ in range(p.unrolls.envs)] for batch in batches]


def test_credit_goes_to_the_ranks_evenly():
    pool, _ = two_ranks(1, [0, 0, 0, 0, 1, 1])
    assert [actor.rank for actor, _ in pool.grants(0)] == [0, 1, 0, 1]


def test_a_batch_waits_for_even_shares_only_while_the_learner_has_another():
    pool, actors = two_ranks(2, [0, 0, 0, 0, 1, 1])
    list(pool.grants(0))
    released = []
    for actor in actors:
        pool.deliver(actor, part(0)._replace(rank=actor.rank), 1)
        released.append(shares(pool.batches()))
    even = [[0] * 4 + [1] * 4]
    assert released == [[], [[0] * 8], [], [], even, even]
