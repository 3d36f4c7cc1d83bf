"""A run claims only what its saved policy does, and keeps the best that it has had."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import pronk
from pronk.runs.directory import RunDirectory
from pronk_learner.ingest.goal_checks import share_sizes
from tests.support.pipeline import make_config
from tests.support.processes import pronk as run_pronk

MODULE = "tests.end_to_end.test_stopping"


class Scripted(gymnasium.Env):
    """Episodes of one step, whose reward depends on how many have been played since a seeding."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self):
        self.seedings = self.episodes = 0

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.seedings, self.episodes = self.seedings + 1, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.episodes += 1
        return np.zeros(1, np.float32), self.reward(), True, False, {}


class FailsItsFirstCheck(Scripted):
    """Training and checks take turns to seed it."""

    def reward(self):
        return {2: 0.0, 4: 7.0}.get(self.seedings, 5.0)


class FailsEveryCheck(Scripted):
    def reward(self):
        return 5.0 * (self.seedings % 2)


class ChecksLower(Scripted):
    def reward(self):
        return 3.0 + 2 * (self.seedings % 2)


class CrashesInChecks(Scripted):
    def reward(self):
        return 5.0 / (self.seedings % 2)


class PaysItsProcess(Scripted):
    """In a check, it pays the id of its actor's process, and notes its seed."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)

    def reset(self, *, seed=None, options=None):
        if seed is not None and self.episodes > 300:
            (self.folder / f"{os.getpid()}-{seed}.seed").touch()
        return super().reset(seed=seed)

    def reward(self):
        time.sleep(0.005)
        return float(os.getpid()) if self.seedings > 1 else 5.0 * (self.episodes > 300)


class Peaks(Scripted):
    def reward(self):
        return 9.0 if 64 < self.episodes <= 3000 else 1.0


def train(name, run, *settings):
    arguments = [f"{MODULE}:{name}", "actors.count=1", "algo.epochs=1", f"--run-dir={run}"]
    done = run_pronk("train", *arguments, *settings)
    assert done.returncode == 0, done.stderr
    return RunDirectory(run).result(), done.stdout + done.stderr


def test_a_goal_stops_the_run_only_once_the_saved_policy_confirms_it(tmp_path):
    result, said = train("FailsItsFirstCheck", tmp_path, "stop.return_mean=4")
    figures = [result[key] for key in ("stopped_by", "return_mean", "checked_return_mean")]
    assert figures == ["return_mean", 5, 7]
    assert result["checked_env_steps"] == result["env_steps"]
    assert result["env_steps"] == result["trained_steps"] + result["queued_steps"]
    assert "The saved policy confirms it, with a return of 7.00" in said


@pytest.mark.slow
def test_actors_share_a_check_with_seeds_of_their_own(tmp_path):
    settings = ["actors.count=2", "actors.envs_per_actor=2", f"env.kwargs.folder={tmp_path}"]
    result, _ = train("PaysItsProcess", tmp_path / "run", "stop.return_mean=4", *settings)
    ids, seeds = zip(*(map(int, x.stem.split("-")) for x in tmp_path.glob("*.seed")), strict=True)
    assert (len({*ids}), len({*seeds})) == (2, 4)
    assert result["checked_return_mean"] == pytest.approx(np.mean(ids))


@pytest.mark.parametrize(
    ("envs", "tasks", "chunk_seconds", "sizes"),
    [
        (1, None, [1, 1.5, 2], [11, 11, 10]),
        (1, None, [1, 100, np.inf], [32]),
        (16, None, [1] * 8, [16, 16]),
        (4, {"a": {}, "b": {}}, [1] * 3, [12, 10, 10]),
        (4, None, [], [32]),
    ],
)
def test_only_fast_actors_get_a_share_and_only_if_it_saves_time(envs, tasks, chunk_seconds, sizes):
    config = make_config(envs=envs, env={"tasks": tasks}, stop={"check_episodes": 32})
    assert share_sizes(config, 32, chunk_seconds, len(chunk_seconds)) == sizes


@pytest.mark.parametrize(
    ("fast", "working", "sizes"),
    [(14, 14, [4] * 14), (14, 2, [4] * 8), (9, 14, [4] * 9), (99, 99, [4] * 24), (2, 2, [16, 16])],
)
def test_a_round_grows_with_the_actors_that_can_play_at_once(fast, working, sizes):
    assert share_sizes(make_config(envs=4), 32, [1] * fast + [9] * 5, working) == sizes


@pytest.mark.slow
def test_a_goal_that_no_check_confirms_is_not_claimed_even_after_a_resume(tmp_path):
    for steps in (3000, 6000):
        settings = "stop.return_mean=4", f"stop.steps={steps}"
        result, said = train("FailsEveryCheck", tmp_path, *settings)
        assert (result["stopped_by"], result["checked_return_mean"]) == ("steps", 0)
        assert result["env_steps"] >= steps
        assert "the policy last scored 0.00" in said
        assert "was not reached" in said
        assert (RunDirectory(tmp_path).checkpoints.load().progress.score or 0) == 0


@pytest.mark.long
def test_a_goal_raised_above_the_last_check_is_not_confirmed_by_it(tmp_path):
    assert train("ChecksLower", tmp_path, "stop.return_mean=2")[0]["checked_return_mean"] == 3
    result, said = train("ChecksLower", tmp_path, "stop.return_mean=4", "stop.steps=4000")
    assert result["stopped_by"] == "steps"
    assert "confirms" not in said


@pytest.mark.slow
def test_a_check_that_cannot_be_made_is_said_to_be_missing(tmp_path):
    result, said = train("CrashesInChecks", tmp_path, "stop.return_mean=4")
    assert (result["stopped_by"], result.get("checked_return_mean")) == ("return_mean", None)
    assert "has not been checked" in said


@pytest.mark.slow
def test_the_peak_is_saved_and_named_and_a_plateau_ends_the_run(tmp_path):
    result, said = train("Peaks", tmp_path, "stop.plateau_steps=80000")
    assert (result["stopped_by"], result["return_mean"]) == ("plateau_steps", 1)
    assert 80_000 <= result["plateau_steps"] < result["env_steps"] < 85_000
    assert RunDirectory(tmp_path).checkpoints.load("best").progress.score == 9
    assert "The best checkpoint, with a return of 9.00, is an earlier one." in said
    assert "--checkpoint best" in said


@pytest.mark.slow
def test_hindsight_learns_a_goal_that_is_never_met_by_chance_and_its_replay_is_saved(tmp_path):
    settings = {
        "env.kwargs": {"n_bits": 15},
        "algo": {"name": "dqn", "hindsight": True, "save_replay": True, "replay_start_steps": 1000},
        "algo.epsilon": [[0, 1], [10_000, 0.1]],
        "algo.replay_ratio": 16,
        "algo.gamma": 0.9,
        "model": {"layers": [128], "activation": "relu"},
        "stop": {"return_mean": -10, "steps": 300_000},
    }
    env_id = "stable_baselines3.common.envs:BitFlippingEnv"
    assert pronk.train(env_id, settings, tmp_path, quiet=True).stopped_by == "return_mean"
    files = RunDirectory(tmp_path).replay
    assert "rewards" in next(files.pieces(files.newest()))
