"""Self-play's pool, ratings and win rates."""

import numpy as np
import pytest

from pronk.data.chunk import Result
from pronk.errors import InputError
from pronk.runs.progress import Progress
from pronk_learner.state.league import League
from tests.support.pipeline import make_config


def league_of(saved=None, weights=None, **sections):
    rules = {"opponents": ["random", "a:b"], "pool_size": 2, "every_steps": 10}
    config = make_config(self_play=rules, metrics={"return_window": 4}, **sections)
    return League(config, saved or Progress(), weights or {})


def test_ratings_are_on_the_elo_scale_with_the_first_opponent_at_zero():
    league, random, ratings = league_of(), np.random.default_rng(0), []
    for _ in range(60):
        league.record(Result("random", 1 if x < 10 / 11 else -1) for x in random.random(100))
        ratings.append(league.saved_fields()["ratings"])
    assert np.mean([x[""].mean for x in ratings[20:]]) == pytest.approx(400, abs=50)
    assert ratings[-1]["random"].mean == 0


def test_the_win_rate_waits_for_every_opponent_and_counts_no_draw_as_a_win():
    league = league_of(stop={"win_rate": 0.9})
    league.record([Result("random", 1)] * 40 + [Result("a:b", x) for x in (1, 0, 0)])
    assert league.score is None
    league.record([Result("a:b", -1), Result("pool at 5", 1)])
    assert league.score == (1 + 0.25) / 2


def test_the_pool_keeps_its_newest_members_through_a_resume():
    league = league_of()
    for steps in range(35):
        if league.wants_member(steps):
            league.add_member(steps, str(steps).encode())
    resumed = league_of(Progress(**league.saved_fields()), league.weights)
    assert resumed.weights == {"pool at 20": b"20", "pool at 30": b"30"}
    assert {resumed.draw_opponent() for _ in range(200)} == {"random", "a:b", *resumed.weights}
    assert [resumed.wants_member(steps) for steps in (39, 40)] == [False, True]


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"stop": {"win_rate": 0.5}}, "set self_play.enabled=true"),
        ({"self_play": True, "stop": {"return_mean": 1}}, "use stop.win_rate"),
        ({"self_play": {"opponents": []}}, "at least one opponent"),
    ],
)
def test_goals_that_cannot_be_met_are_refused(sections, words):
    with pytest.raises(InputError, match=words):
        make_config(**sections)


def test_ratings_start_again_when_the_first_opponent_changes():
    (league := league_of()).record([Result("random", 1)] * 20)
    saved = Progress(**league.saved_fields())
    assert league_of(saved).saved_fields()["ratings"][""].mean > 100
    other = League(make_config(self_play={"opponents": ["a:b", "random"]}), saved, {})
    assert other.saved_fields()["ratings"][""].mean == 0
