from pronk_learner.ingest.registry import ActorRegistry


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
