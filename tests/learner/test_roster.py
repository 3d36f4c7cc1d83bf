from pronk_learner.roster import Roster


def test_churn_forgets_the_long_absent_and_never_the_present():
    roster = Roster("run", 1)
    staying, gone = roster.register(), roster.register()
    member = roster.join(staying)
    for _ in range(10_001):
        recent = roster.register()
    assert roster.join(gone) is None
    assert roster.join(staying) is member
    assert roster.join(recent).number == recent.number
