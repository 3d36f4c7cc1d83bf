from collections import Counter

from pronk.runtime.address import Address
from pronk_learner.ingest.registry import Replica, Replicas

A, B, C = (Replica(Address(f"10.0.0.{i}", 1), "weights") for i in range(3))


def test_actors_are_shared_evenly_and_no_more_move_than_must():
    replicas, held = Replicas(), [None] * 12

    def grant_to_all(*current):
        replicas.current = set(current)
        before, held[:] = held[:], map(replicas.assign, held)
        return Counter(held), sum(old != new for old, new in zip(before, held, strict=True))

    assert grant_to_all() == ({None: 12}, 0)
    assert grant_to_all(A) == ({A: 12}, 12)
    assert grant_to_all(A, B, C) == ({A: 4, B: 4, C: 4}, 8)
    assert grant_to_all(A, B, C) == ({A: 4, B: 4, C: 4}, 0)
    assert grant_to_all(B, C)[0] == {B: 6, C: 6}
    for replica in [x for x in held if x == B][:4]:
        replicas.release(replica)
        held.remove(replica)
    assert grant_to_all(B, C) == ({B: 4, C: 4}, 2)
