from pronk_learner.ingest.registry import Roster


def test_a_slot_is_reused_only_once_its_actor_has_left_and_that_one_is_then_forgotten():
    roster = Roster("run", 1)
    (first, member), (second, _) = roster.register(), roster.register()
    assert roster.join(first) is member
    member.is_registering = False
    assert [roster.register(wanted_slot=slot)[1].slot for slot in (0, 7)] == [2, 7]
    roster.leave(member)
    assert roster.join(first) is member
    roster.leave(member)
    assert roster.register()[1].slot == 0
    assert roster.join(first) is None
    assert roster.join(second).slot == 1


def test_there_is_a_limit_to_the_actors(monkeypatch):
    monkeypatch.setattr("pronk_learner.ingest.registry.MOST_ACTORS", 2)
    roster = Roster("run", 1)
    assert [roster.register(slot)[1].slot for slot in (99, None)] == [0, 1]
    assert roster.register() is None
