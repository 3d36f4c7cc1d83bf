import pytest

from pronk_learner.outputs.advice import Adviser, Effort, RestingNotice
from pronk_learner.state.intervals import Pace
from tests.support.pipeline import make_config


def advice(actors, max_lag=8, name="impala", **seconds):
    """After ten like seconds. A batch is one chunk."""
    adviser = Adviser(make_config(algo={"name": name, "max_lag": max_lag, "minibatch_steps": 32}))
    for _ in range(10):
        adviser.add(Effort(**seconds), 1, actors)
    return adviser.advice(actors)


@pytest.mark.parametrize(
    ("given", "limit", "wanted", "words"),
    [
        (advice(2, updating=0.35, acting=2), "actors", 6, "Raise actors.count to 6."),
        (advice(2, updating=0.11, acting=2), "actors", 9, "to 19, and algo.max_lag to 19."),
        (advice(8, updating=0.97, acting=2.5), "learner", 3, "lower actors.count to 3"),
        (advice(3, updating=0.1, decoding=0.9, acting=2.5), "learner", 3, "90% of the time"),
        (advice(30, 2, updating=0.21, acting=2), "max_lag", 3, "Raise algo.max_lag to 10"),
        (advice(1, 0, updating=0.5, acting=0.45), "max_lag", 1, "Raise algo.max_lag to 1"),
        (advice(4, updating=0.5, acting=3.9, fetching=3), "weights", 8, "weights.replicas"),
        (advice(1, 0, "ppo", updating=0.7, acting=0.3), "learner", 1, "take turns"),
        (advice(1, 0, "ppo", updating=0.3, acting=0.7), "actors", 1, "take turns"),
        (advice(0), "no_actors", 1, "actors.count"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_the_limit_is_named_with_the_setting_to_change(given, limit, wanted, words):
    assert (given.limited_by, given.wanted_actors) == (limit, wanted)
    assert words in given.text


def test_there_is_no_advice_before_the_first_batch():
    assert advice(2, acting=2) is advice(2, updating=1) is None


def test_the_wanted_number_outlasts_the_actors_and_then_follows_a_change():
    adviser = Adviser(make_config(algo={"max_lag": 50}))
    adviser.add(Effort(updating=0.105, acting=1), 1, 1)
    adviser.add(Effort(), 600, 0)
    assert adviser.advice(0).wanted_actors == 10
    adviser.add(Effort(updating=25, acting=60), 60, 1)
    assert adviser.advice(1).wanted_actors == 3


def test_no_more_actors_are_wanted_on_cpus_that_are_full():
    adviser = Adviser(make_config(algo={"max_lag": 50}))
    adviser.add(Effort(updating=0.19, acting=2, computing=1.7), 1, 2)
    assert adviser.advice(2).wanted_actors == 11
    full = adviser.advice(2, are_cpus_full=True)
    assert (full.limited_by, full.wanted_actors) == ("actors", 2)
    assert "actors.count" not in full.text


@pytest.mark.parametrize(
    ("cause", "limit"), [("learner", "learner"), ("cpus", "actors"), ("lag", "max_lag")]
)
def test_no_more_actors_are_advised_while_some_rest(cause, limit):
    adviser = Adviser(make_config(algo={"max_lag": None}))
    adviser.add(Effort(updating=0.44, acting=2), 1, 8)
    given = adviser.advice(8, Pace(2, cause, 2, None))
    assert given.limited_by == limit
    assert "Raise actors.count" not in given.text


def test_actors_that_rest_because_of_the_lag_are_not_wanted():
    adviser = Adviser(make_config(algo={"max_lag": None}))
    adviser.add(Effort(updating=0.1, acting=3), 1, 8)
    assert adviser.advice(8, Pace(3, "lag", 2, None)).wanted_actors == 3


def test_a_lasting_cause_of_rest_is_told_once_and_an_outdated_plan_never(caplog):
    notice = RestingNotice(make_config(actors={"count": 8}))
    for number, limit in enumerate(["", "", "cpus", "cpus", *["learner"] * 5]):
        notice.note(0.5 * number, 8, Pace(2, limit, 2, None), are_actors_here=True)
    assert caplog.messages == [
        "only 2 of the 8 actors work at a time, because the learner can train on no more steps"
    ]


def test_rest_is_not_told_of_while_actors_are_still_starting(caplog):
    notice = RestingNotice(make_config(actors={"count": 8}))
    for seconds, actors in enumerate([6, 6, 7]):
        notice.note(seconds, actors, Pace(2, "cpus", 2, None), are_actors_here=True)
    assert not caplog.messages
