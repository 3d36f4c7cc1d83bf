import pytest

from pronk.launch.pod.autoscaler import Autoscaler


def counts(readings, present=1, room=1000):
    """Returns each new count and its second, for one reading a second."""
    autoscaler = Autoscaler(2, 20)
    changes = []
    for second, wanted in enumerate(readings):
        count = autoscaler.count(second, wanted, present, min(present, room))
        changes += [(second, count)] * (count != present)
        present = count
    return changes


def test_it_grows_in_steps_to_its_maximum_and_shrinks_to_its_minimum_after_a_minute():
    changes = counts([100] * 50 + [1] * 100)
    assert changes == [(0, 2), (11, 6), (22, 12), (33, 20), (110, 2)]


def test_it_adds_no_pods_while_earlier_ones_find_no_room():
    assert counts([100] * 100, present=2, room=4) == [(10, 6)]


@pytest.mark.parametrize(
    "readings",
    [[10, 11, 9] * 50, [3] * 50 + [10] + [3] * 50, [10] * 20 + [50] * 5 + [10] * 20, [None] * 99],
    ids=["noise", "short dips", "a short peak", "no learner"],
)
def test_it_ignores_what_does_not_last(readings):
    assert not counts(readings, present=10)
