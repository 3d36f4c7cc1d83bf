"""Who shares a policy, which games are zero-sum, and which rewards reach a step."""

from contextlib import closing

import numpy as np
import pytest

from pronk.config.env import EnvConfig
from pronk.envs.games.random_play import RandomPlay
from pronk.envs.making import make_envs
from pronk.envs.trial import play_games
from pronk.errors import InputError
from tests.support.recipes import resolved

GAMES = "tests.support.games:"
PENNIES = [[[1, -1], [-1, 1]], [[-1, 1], [1, -1]]]


def started(name, **settings):
    games = make_envs(EnvConfig(id=GAMES + name, **settings), 1)
    games.reset(np.arange(1))
    return closing(games)


def trained_returns(name, episodes):
    """Returns each game's returns as reported, and as the sums of its steps' rewards."""
    found = []
    with started(name) as games:
        player, sums = RandomPlay(games, 0), 0
        while len(found) < episodes:
            turn = games.play(player.act(games.turn.acts))
            sums = sums + turn.rewards * turn.closed
            for episode in turn.finished:
                found.append((episode.agent_returns.tolist(), sums.tolist()))
                sums = 0
    return found


@pytest.mark.parametrize(
    ("names", "settings", "policies"),
    [
        (["thief", "guard_0"], {}, ["thief", "guard"]),
        (["player_0", "player_1"], {}, ["player"]),
        (["thief", "guard_0"], {"policy_per_role": False}, ["thief"]),
    ],
)
def test_roles_with_the_same_spaces_get_their_own_policies(names, settings, policies):
    with started("Matrix", kwargs={"payoffs": PENNIES, "names": names}, **settings) as games:
        assert [*dict.fromkeys(games.spaces.agents.values())] == policies


@pytest.mark.parametrize(
    ("name", "kwargs", "policies"),
    [
        ("Matrix", {"payoffs": PENNIES}, ["player_0", "player_1"]),
        ("Nim", {}, []),
        ("Crowd", {"signals": 1, "moves": 1}, [f"player_{i}" for i in range(12)]),
        ("Crowd", {"signals": 2, "moves": 10**9}, [f"player_{i}" for i in range(12)]),
        ("Crowd", {"signals": 1, "moves": 10**9}, []),
    ],
)
def test_the_recipe_parts_agents_of_one_role_that_always_see_the_same(name, kwargs, policies):
    assert [*resolved(GAMES + name, {"env.kwargs": kwargs}).config.env.policies] == policies


@pytest.mark.parametrize(
    ("payoffs", "is_zero_sum"),
    [
        (PENNIES, True),
        ([[[0.5, 0.5], [0, 1]], [[1, 0], [0.5, 0.5]]], True),
        ([[[3, 3], [0, 5]], [[5, 0], [1, 1]]], False),
        ([[[0, 0], [-1, 1]], [[1, -1], [-10, -10]]], False),
        ([[[2, 1], [0, 0]], [[0, 0], [1, 2]]], False),
    ],
    ids=["pennies", "a constant sum", "prisoner's dilemma", "chicken", "battle of the sexes"],
)
def test_a_game_is_zero_sum_only_if_its_draws_are_too(payoffs, is_zero_sum):
    with started("Matrix", kwargs={"payoffs": payoffs}) as games:
        assert play_games(games).is_zero_sum is is_zero_sum


def test_a_reward_after_death_goes_to_the_last_step_once_one_has_been_seen():
    _, *later = trained_returns("Martyr", 3)
    assert later == [([5, 111, 2], [5, 111, 2])] * 2


def test_agents_that_leave_with_the_last_move_are_paid_for_it():
    for reported, trained in trained_returns("EndsAtOnce", 5):
        assert sorted(reported) == [-1, 1]
        assert trained == reported


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("NeverAccumulates", "_accumulate_rewards"),
        ("NeverClears", "_cumulative_rewards"),
        ("EndsAsInRLlib", "__all__"),
    ],
)
def test_a_misuse_of_pettingzoos_interface_is_named(name, cause):
    with pytest.raises(InputError, match=cause):
        trained_returns(name, 1)
