"""Who works and who rests. A batch is two chunks of 512 steps, and takes the learner 20 ms."""

import pytest

from pronk.config.loading import load_config
from pronk_learner.ingest.arrivals import Timing
from pronk_learner.ingest.pacing import ActorPace, Pacer

PPO = load_config("general-ppo", {"env.id": "any"})
BATCHES = [(0.02, 10)] * 8


def actors_of(count, seconds, *, waits=0.0, round_trip=0.0, **keys):
    actors = [ActorPace(**keys) for _ in range(count)]
    for actor in actors:
        actor.record_chunk(Timing(seconds, 0, seconds - waits, waits, True), seconds + round_trip)
    return actors


def plan(actors, config=PPO, batches=BATCHES, now=0.0, **keys):
    return Pacer(config, most_chunks=10**6, cpus=2).plan(actors, batches, now, **keys)


@pytest.mark.parametrize(("count", "lag"), [(1, 2), (2, 2), (8, 5), (32, 17)])
def test_slow_actors_all_work_and_the_lag_follows_them(count, lag):
    assert plan(actors_of(count, 1.0))[:3] == (count, "", lag)


def test_only_as_many_work_as_the_learner_can_use_and_they_stay_the_same():
    actors = actors_of(32, 0.04)
    assert plan(actors)[:3] == (6, "learner", 3)
    first = [actor.grants for actor in actors]
    plan(actors)
    assert [actor.grants for actor in actors] == first


def test_every_actor_gets_a_turn_in_the_end():
    actors, worked = actors_of(20, 0.04), set()
    for now in range(5):
        plan(actors, now=now)
        for actor in (x for x in actors if x.grants):
            worked.add(actor)
            actor.record_progress(episodes_per_env=16, steps_per_env=32)
    assert len(worked) == 20


def test_actors_beside_the_learner_are_limited_by_its_cpus_only_if_they_compute():
    assert plan(actors_of(8, 1.0, is_here=True))[:2] == (2, "cpus")
    assert plan(actors_of(8, 1.0, waits=0.99, is_here=True))[:2] == (8, "")


def test_slow_resets_count_although_most_chunks_have_none():
    """Chunks take 10 ms, but every sixth also waits 450 ms. The learner can use 100 a second."""
    actors = [ActorPace(is_here=True) for _ in range(8)]
    for actor in actors:
        for wait in [0.45, 0, 0, 0, 0, 0] * 4:
            actor.record_chunk(Timing(0.01 + wait, 0, 0.01, wait, True), 0.01 + wait)
    assert plan(actors)[:2] == (8, "")


def test_a_slow_first_chunk_is_forgotten():
    (actor,) = actors_of(1, 3.0)
    actor.record_chunk(Timing(0.01, 0, 0.01, 0, True), 0.01)
    assert actor.speed.busy_seconds == 0.01


def test_the_lag_stops_growing_where_it_would_spoil_learning():
    assert plan(actors_of(200, 10.0))[:3] == (66, "lag", 32)


def test_a_resting_actor_takes_over_from_a_frozen_one():
    frozen, resting = actors = actors_of(2, 0.005)
    plan(actors)
    assert (frozen.grants, resting.grants) == (1, 0)
    frozen.waited_for_since = 0.0
    assert plan(actors, now=2.0).working_actors == 1
    assert resting.grants == 1


def test_an_evaluator_and_one_actor_of_each_rank_never_rest():
    actors = actors_of(4, 0.001) + actors_of(2, 0.001, rank=1)
    plan(actors, evaluators=[actors[3]])
    assert [actor.grants for actor in actors] == [1, 0, 0, 1, 1, 0]


def test_the_ranks_get_as_many_working_actors_as_each_other():
    actors = actors_of(8, 0.04) + actors_of(8, 0.04, rank=1)
    plan(actors)
    assert sum(x.grants for x in actors[:8]) == sum(x.grants for x in actors[8:]) == 3


def test_chunks_that_queue_on_a_narrow_link_bring_no_more_grants():
    (far,) = actors_of(1, 0.05, round_trip=0.09)
    for _ in range(20):
        plan([far])
        far.record_chunk(Timing(0.05, 0, 0.05, 0, True), far.grants * 0.1)
    assert far.grants == 3


def test_a_far_actor_gets_enough_grants_to_keep_working():
    (far,) = actors_of(1, 0.025, round_trip=0.09)
    assert (plan([far]).max_lag, far.grants) == (4, 5)


def test_a_far_actor_has_one_grant_until_the_learner_has_been_timed():
    (far,) = actors_of(1, 0.025, round_trip=0.09)
    assert (plan([far], batches=[]).max_lag, far.grants) == (2, 1)


@pytest.mark.parametrize(
    ("count", "seconds", "ratio"), [(2, 0.1, 128), (8, 100, 128), (8, 0.1, 32), (512, 0.1, 4)]
)
def test_replay_falls_only_as_more_than_two_actors_outrun_the_learner(count, seconds, ratio):
    config = load_config("slow-sac", {"env.id": "any", "algo.min_replay_ratio": 4})
    assert plan(actors_of(count, seconds), config, [(0.16, 16)] * 8).replay_ratio == ratio


def test_actors_that_have_no_cpu_do_not_lower_the_replay():
    config = load_config("slow-sac", {"env.id": "any", "algo.min_replay_ratio": 4})
    assert plan(actors_of(8, 0.1, is_here=True), config, [(0.16, 16)] * 8).replay_ratio == 128
