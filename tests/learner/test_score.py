import numpy as np
import pytest

from pronk.config.env import EnvConfig
from pronk.data.chunk import Episodes
from pronk.runs.progress import Progress
from pronk_learner.state.progress import RunProgress
from pronk_learner.state.window import ReturnsWindow
from tests.support.pipeline import make_config


@pytest.mark.parametrize(
    ("returns", "score"),
    [
        ([10, 20] * 10 + [400], 15),
        ([-210, -190] * 10 + [0], -200),
        ([10, 20] * 8 + [400] * 4, 92),
        ([0] * 19 + [1], 0.05),
        ([10, 20] * 10 + [-300], 0),
    ],
    ids=["a jackpot", "a jackpot above losses", "a common prize", "a rare success", "a disaster"],
)
def test_a_few_lucky_episodes_do_not_raise_the_score(returns, score):
    window = ReturnsWindow(len(returns), EnvConfig(id="any"), Progress())
    window.add(0, Episodes(returns=returns, lengths=[1] * len(returns), latest_return_mean=1e9))
    assert window.score == pytest.approx(score)


def play(draw, goal, most_episodes, window=100):
    """Returns the progress of a run whose policy never changes, and its checks' episodes."""
    config = make_config(stop={"return_mean": goal}, metrics={"return_window": window})
    progress = RunProgress(config, Progress())
    checked = 0
    while not progress.stopped_by and progress.env_steps < most_episodes:
        returns = draw(window).tolist()
        progress.record_chunk(0, window, Episodes(returns, [1] * window, 1e9), 0)
        while progress.is_checking:
            checked += progress.round_episodes
            progress.record_round(draw(progress.round_episodes)[None])
    return progress, checked


def coin(chance, seed=0):
    random = np.random.default_rng(seed)
    return lambda count: 1.0 * (random.random(count) < chance)


def bell(mean, seed=0):
    random = np.random.default_rng(seed)
    return lambda count: random.normal(mean, 1, count)


@pytest.mark.parametrize(("returns", "mean"), [(coin, 0.87), (bell, 0.8)])
def test_a_policy_just_short_of_its_goal_seldom_passes_however_often_it_is_checked(returns, mean):
    runs = [play(returns(mean, seed), 0.9, 10_000) for seed in range(60)]
    assert all(checked > 100 for progress, checked in runs if not progress.stopped_by)
    assert sum(bool(progress.stopped_by) for progress, _ in runs) <= 2


@pytest.mark.parametrize(("draw", "goal"), [(coin(1), 1), (coin(0.95), 0.6), (bell(2), 1)])
def test_a_clear_pass_takes_one_round(draw, goal):
    progress, checked = play(draw, goal, 100)
    assert (progress.stopped_by, checked) == ("return_mean", 32)


@pytest.mark.parametrize("draw", [coin(0.93), bell(1.05)])
def test_a_narrow_pass_is_confirmed_in_the_end(draw):
    assert play(draw, 0.9, 20_000)[0].stopped_by == "return_mean"


@pytest.mark.parametrize(("episode_steps", "stopped_by"), [(1, "return_mean"), (10_000, None)])
def test_a_narrow_check_goes_on_only_while_it_is_cheaper_than_the_training(
    episode_steps, stopped_by
):
    config = make_config(stop={"return_mean": 0.9}, metrics={"return_window": 32})
    progress = RunProgress(config, Progress())
    progress.record_chunk(0, 320_000, Episodes([1.0] * 32, [episode_steps] * 32, 1.0), 0)
    sizes = []
    while progress.is_checking:
        sizes.append(progress.round_episodes)
        progress.record_round(np.resize([0.0] + [1.0] * 15, (1, sizes[-1])))
    assert progress.stopped_by == stopped_by
    assert sizes[:2] == ([32, 64] if stopped_by else [32])
    assert len(sizes) <= 4


def test_a_resume_does_not_claim_a_goal_that_its_check_left_in_doubt():
    config = make_config(stop={"return_mean": 0.9}, metrics={"return_window": 10})
    progress = RunProgress(config, Progress())
    progress.record_chunk(0, 10, Episodes([1.0] * 10, [1] * 10, 1.0), 0)
    progress.record_round(np.array([[0.0, 0.0, 1.0] + [1.0] * 17]) + 1e-6)
    assert progress.snapshot().checked_return_mean > 0.9
    assert not progress.is_checking
    assert not RunProgress(config, progress.snapshot()).stopped_by


def two_tasks(**stop):
    env = {"tasks": {"large": {}, "small": {}}}
    return RunProgress(make_config(env=env, stop=stop, metrics={"return_window": 2}), Progress())


def score(progress, large, small):
    episodes = Episodes([large, large, small, small], [1] * 4, 1e9, tasks=[0, 0, 1, 1])
    progress.record_chunk(0, 100, episodes, 0)
    return progress.snapshot()


def test_a_task_with_small_rewards_counts_as_much_for_the_best():
    progress = two_tasks()
    score(progress, 0, 0)
    best_by_raw_returns = score(progress, 1000, 0.1)
    score(progress, 900, 1)
    assert progress.outscores(best_by_raw_returns)


def test_a_task_with_small_rewards_that_still_rises_holds_off_a_plateau():
    progress = two_tasks(plateau_steps=300)
    score(progress, 0, 0)
    for small in range(10):
        score(progress, 1e6, small)
    assert not progress.stopped_by
    for _ in range(12):
        score(progress, 1e6, 9)
    assert progress.stopped_by == "plateau_steps"


def test_every_task_must_meet_its_own_goal_in_training_and_in_the_check():
    progress = two_tasks(task_returns={"large": 100, "small": 1})
    score(progress, 1000, 0.5)
    assert not progress.is_checking
    for small, stopped_by in (0.5, None), (2.0, "return_mean"):
        for _ in range(4):  # A failed check waits for as many episodes as it has played.
            score(progress, 1000, 2)
        progress.record_round(np.array([[1000.0] * 8, [small] * 8]))
        assert progress.stopped_by == stopped_by


def test_one_disaster_does_not_turn_a_steady_rise_into_a_plateau():
    config = make_config(stop={"plateau_steps": 300}, metrics={"return_window": 20})
    progress = RunProgress(config, Progress())
    for level in range(40):
        returns = [level / 10, level / 10 + 1] * 10
        returns[0] -= 1e5 * (level == 1)
        progress.record_chunk(0, 100, Episodes(returns, [1] * 20, 1e9), 0)
    assert not progress.stopped_by
