"""How sweeps choose their members, given made-up results."""

import json
import math
import random

import pytest

from pronk.errors import InputError
from pronk.launch.sweeps.members import Sweep
from pronk.launch.sweeps.search import Search
from pronk.launch.sweeps.space import Choices, Range, parse_space
from pronk.launch.sweeps.strategies import Grid, Population

RATES = parse_space(["algo.lr=1e-8..1"])


def score(member):
    return -abs(math.log10(member.settings["algo.lr"]) + 3)


def test_values_are_read_as_they_are_in_a_config():
    given = ["a=1e-3, 0.5", "b=[8,8],[16]", "c=m:Env-v0,gru", "d=1..8", "e=-0.5..1e1"]
    assert parse_space(given) == {
        "a": Choices([0.001, 0.5]),
        "b": Choices([[8, 8], [16]]),
        "c": Choices(["m:Env-v0", "gru"]),
        "d": Range(1, 8),
        "e": Range(-0.5, 10),
    }


@pytest.mark.parametrize(
    ("given", "words"),
    [(["a"], "KEY=A,B"), (["a=1", "a=2"], "twice"), (["a=2..1"], "lower"), (["a=[1"], "--over a")],
)
def test_bad_values_are_refused(given, words):
    with pytest.raises(InputError, match=words):
        parse_space(given)


def test_a_range_keeps_its_scale_and_its_ends():
    assert [Range(1e-4, 1e-2).at(0.5), Range(0.9, 1).at(0.5), Range(1, 4).at(0.7)] == [
        1e-3,
        0.95,
        3,
    ]
    assert {Range(1e-4, 1e-2).perturbed(1e-2, random.Random(i)) for i in range(9)} == {
        5.01e-3,
        1e-2,
    }


def test_a_grid_that_has_grown_adds_only_what_is_new():
    sweep = Sweep(request={})
    Grid(parse_space(["a.b=1,x/../y"]), 5, 1).advance(sweep, 1)
    sweep.members[0].state, sweep.members[1].state = "done", "failed"
    Grid(parse_space(["a.b=1,x/../y"]), 5, 2).advance(sweep, 1)
    assert [(x.name, x.state) for x in sweep.members] == [
        ("000_b=1_seed=5", "done"),
        ("001_b=x-..-y_seed=5", "waiting"),
        ("002_b=1_seed=6", "waiting"),
        ("003_b=x-..-y_seed=6", "waiting"),
    ]


def test_a_huge_grid_is_refused():
    with pytest.raises(InputError, match="100,000 members"):
        Grid(parse_space([f"{key}=0,1,2,3,4,5,6,7,8,9" for key in "abcd"]), 0, 10)


def test_a_search_homes_in_and_stops_poor_runs_even_across_a_restart(tmp_path):
    sweep = Sweep(request={})
    for trials in (10, 25):
        search = Search(RATES, tmp_path, 0, trials, 1000)
        search.advance(sweep, 1)
        while waiting := sweep.in_state("waiting"):
            (member,) = waiting
            (folder := tmp_path / member.name).mkdir()
            lines = [{"env_steps": x, "seconds": 1, "return_mean": score(member)} for x in (0, 500)]
            (folder / "metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
            search.advance(sweep, 1)
            if member.state == "waiting":
                member.state, member.return_mean = "done", score(member)
                search.advance(sweep, 1)
    pruned = sweep.in_state("pruned")
    assert len(sweep.members) == 25 > len(pruned) > 3
    assert max(map(score, sweep.in_state("done"))) > max(-0.3, *map(score, pruned))


def test_a_population_climbs_and_replaces_a_member_that_fails():
    sweep, population = Sweep(request={}), Population(RATES, 0, 4, 800, 8)
    population.advance(sweep, 1)
    first = [*map(score, sweep.members)]
    while waiting := sweep.in_state("waiting"):
        assert {x.inherited_steps + x.steps for x in waiting} == {100 * sweep.rounds}
        assert len(waiting) == 4
        for member in waiting:
            member.state, member.return_mean, member.env_steps = "done", score(member), member.steps
        if sweep.rounds == 2:
            waiting[0].state = "failed"
        population.advance(sweep, 1)
    assert sweep.rounds == 8
    assert min(map(score, sweep.in_state("done"))) > min(first) + 1
