from pronk_learner.ingest.registry import ActorRegistry
from pronk_learner.state import clock


def test_a_slot_is_reused_only_once_its_actor_has_left_and_that_one_is_then_forgotten():
    registry = ActorRegistry("run", 1)
    (first, actor), (second, _) = registry.register(), registry.register()
    assert registry.join(first) is actor
    actor.is_registering = False
    assert [registry.register(wanted_slot=slot)[1].slot for slot in (0, 7)] == [2, 7]
    registry.leave(actor)
    assert registry.join(first) is actor
    registry.leave(actor)
    assert registry.register()[1].slot == 0
    assert registry.join(first) is None
    assert registry.join(second).slot == 1


def test_there_is_a_limit_to_the_actors(monkeypatch):
    monkeypatch.setattr("pronk_learner.ingest.registry.MAX_ACTORS", 2)
    registry = ActorRegistry("run", 1)
    assert [registry.register(slot)[1].slot for slot in (99, None)] == [0, 1]
    assert registry.register() is None


def test_a_slot_that_is_in_use_on_the_actors_machine_is_passed_over():
    assert ActorRegistry("run", 1).register(0, taken_slots={0, 1})[1].slot == 2


def test_an_actor_waits_for_one_on_another_machine_that_may_still_be_alive():
    registry = ActorRegistry("run", 1)
    waits = []
    for host in "aabb":
        identity, actor = registry.register(host=host)
        waits.append(actor.slot_free_at > clock.now() + 30)
        actor.is_registering = False
        registry.leave(registry.join(identity))
    assert waits == [False, False, True, True]


def test_after_a_restart_only_an_actor_that_asks_for_its_own_slot_need_not_wait():
    registry = ActorRegistry("run", 2)
    registry.expect_earlier_actors()
    assert registry.register(3)[1].slot_free_at < clock.now()
    assert registry.register()[1].slot_free_at > clock.now() + 30
