import random
from collections import Counter

import numpy as np
import pytest

from pronk.chunk import Chunk
from pronk.errors import InputError
from pronk_learner.credit import Account, CreditPool, Part
from tests.support.pipeline import make_config


def part(version, envs=4, first_id=0):
    return Part(version, Chunk(*[np.arange(first_id, first_id + envs)[None]] * 11))


def started(max_lag, actors):
    pool = CreditPool(batch_envs=4, chunk_envs=4, max_lag=max_lag, next_batch=0)
    pool.published = 0
    accounts = [Account() for _ in range(actors)]
    for account in accounts:
        pool.ask(account)
    return pool, accounts


def simulate(batch_envs, chunk_envs, max_lag, paces, update_seconds):
    """Runs actors of the given paces for 30 s. Returns their chunks, and each unroll's lag."""
    pool = CreditPool(batch_envs, chunk_envs, max_lag, next_batch=0)
    pool.published = 0
    pace = {Account(): seconds for seconds in paces}
    for account in pace:
        pool.ask(account)
    working, released, busy_until, made = {}, [], None, 0
    chunks, lags = Counter(), {}
    for now in np.arange(0, 30, 0.01):
        for account, version in pool.grants(now):
            working[account] = version, now + pace[account] * random.uniform(0.5, 1.5)
        for account in [account for account, (_, due) in working.items() if due <= now]:
            assert pool.deliver(account, part(working.pop(account)[0], chunk_envs, made), now)
            made += chunk_envs
            chunks[account] += 1
            pool.ask(account)
        assert pool.expire(now) == 0
        released += pool.batches()
        assert made - len(lags) <= (max_lag + 1) * batch_envs
        if released and busy_until is None:
            busy_until = now + update_seconds
        elif released and now >= busy_until:
            number, parts = released.pop(0)
            ids = {i: number - p.version for p in parts for i in p.unrolls.valid[0]}
            assert len(ids) == batch_envs
            assert not ids.keys() & lags.keys()
            lags |= ids
            pool.published, busy_until = number + 1, None
    return [chunks[account] for account in pace], list(lags.values())


@pytest.mark.parametrize("seed", range(30))
def test_any_valid_sizes_flow_within_the_lag_and_starve_no_actor(seed):
    random.seed(seed)
    while True:
        batch, chunk, max_lag = random.randint(1, 12), random.randint(1, 12), random.randint(0, 4)
        try:
            make_config(steps=1, envs=chunk, algo={"batch_steps": batch, "max_lag": max_lag})
            break
        except InputError:
            pass
    paces = [random.choice([0.02, 0.1, 0.5]) for _ in range(random.randint(1, 6))]
    chunks, lags = simulate(batch, chunk, max_lag, paces, random.choice([0.01, 0.05]))
    assert min(chunks) >= 5
    assert 0 <= min(lags) <= max(lags) <= max_lag


def test_a_slow_learner_serves_many_actors_in_turn():
    chunks, lags = simulate(8, 4, 3, [0.02] * 50, update_seconds=0.2)
    assert max(chunks) - min(chunks) <= 1
    assert max(lags) == 3


def test_a_fast_actor_overtakes_a_slow_one_as_far_as_the_lag_allows():
    (slow, fast), _ = simulate(4, 4, 10, [0.5, 0.02], update_seconds=0.01)
    assert fast > 5 * slow


def test_nothing_is_granted_before_there_are_weights():
    pool, _ = started(max_lag=1, actors=1)
    pool.published = None
    assert not list(pool.grants(0))


def test_a_frozen_actors_lease_goes_to_the_next_and_its_stale_chunk_is_refused():
    pool, (frozen, other) = started(max_lag=0, actors=2)
    assert list(pool.grants(0)) == [(frozen, 0)]
    assert (pool.expire(4), pool.expire(6)) == (0, 1)
    assert list(pool.grants(6)) == [(other, 0)]
    assert pool.deliver(other, part(0), 7)
    assert len(list(pool.batches())) == 1
    assert not pool.deliver(frozen, part(0), 60)


def test_a_slow_simulators_lease_grows_to_its_pace():
    pool, (slow,) = started(max_lag=1, actors=1)
    list(pool.grants(0))
    assert pool.expire(30) == 1
    assert pool.deliver(slow, part(0), 60)  # Late, and still fresh enough.
    pool.ask(slow)
    list(pool.grants(60))
    assert pool.expire(180) == 0


def test_an_actor_that_leaves_frees_its_credit():
    pool, (first, second, third) = started(max_lag=0, actors=3)
    list(pool.grants(0))
    pool.withdraw(second)
    pool.withdraw(first)
    assert list(pool.grants(0)) == [(third, 0)]


def two_ranks(max_lag, actors_ranks):
    pool = CreditPool(batch_envs=8, chunk_envs=4, max_lag=max_lag, next_batch=0)
    pool.published = 0
    accounts = [Account(rank) for rank in actors_ranks]
    for account in accounts:
        pool.ask(account)
    return pool, accounts


def shares(batches):
    return [[p.rank for p in batch.parts for _ in range(p.unrolls.envs)] for batch in batches]


def test_credit_goes_to_the_ranks_evenly():
    pool, _ = two_ranks(1, [0, 0, 0, 0, 1, 1])
    assert [account.rank for account, _ in pool.grants(0)] == [0, 1, 0, 1]


def test_a_batch_waits_for_even_shares_only_while_the_learner_has_another():
    pool, accounts = two_ranks(2, [0, 0, 0, 0, 1, 1])
    list(pool.grants(0))
    released = []
    for account in accounts:
        pool.deliver(account, part(0)._replace(rank=account.rank), 1)
        released.append(shares(pool.batches()))
    even = [[0] * 4 + [1] * 4]
    assert released == [[], [[0] * 8], [], [], even, even]
