"""Held-out environments, constraints and logged data, through the commands."""

import json
from pathlib import Path

import numpy as np
import pytest

from pronk import load_policy
from tests.support.pipeline import toy
from tests.support.processes import pronk, read_lines

THROTTLE = "tests.support.structured:Throttle"
INVENTORY = Path(__file__).parents[2] / "examples/inventory"
OFTEN = "evaluation.every_seconds=0.2", "metrics.every_seconds=0.2"


def train(run, *arguments, **options):
    ended = pronk("train", *arguments, "--run-dir", run, **options)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout, json.loads((run / "result.json").read_text())


def played(run, *arguments, **options):
    ended = pronk("eval", run, "--json", *arguments, **options)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


@pytest.mark.slow
def test_a_goal_that_only_training_reaches_is_not_reached_and_the_gap_is_shown(tmp_path):
    settings = "evaluation.env.kwargs.pay=0.5", "stop.return_mean=7", "stop.steps=30_000"
    output, result = train(tmp_path, THROTTLE, *settings, *OFTEN)
    assert (result["stopped_by"], result["return_mean"] > 9) == ("steps", True)
    assert result["eval_gap"] == pytest.approx(-5, abs=0.5)
    assert "below training" in output
    assert played(tmp_path)["return_mean"] <= 5
    assert played(tmp_path, "evaluation.env=null")["return_mean"] > 9
    assert played(tmp_path, "env.kwargs.pay=-1")["return_mean"] < -9


@pytest.mark.slow
def test_a_goal_that_only_the_held_out_environment_allows_is_checked_there(tmp_path):
    settings = THROTTLE, "evaluation.env.attributes.pay=10", "stop.return_mean=70", *OFTEN
    _, result = train(tmp_path, *settings)
    assert (result["stopped_by"], result["checked_return_mean"] >= 70) == ("return_mean", True)
    assert "Nothing left to do" in train(tmp_path, *settings)[0]


@pytest.mark.slow
def test_actors_that_check_on_held_out_environments_share_no_index(tmp_path):
    (licences := tmp_path / "licences").mkdir()
    settings = f"env.kwargs.folder={licences}", f"evaluation.env.kwargs.folder={licences}"
    settings += "stop.return_mean=5", "stop.check_episodes=64", "actors.count=2"
    _, result = train(tmp_path / "run", toy("Licensed"), *settings, *OFTEN)
    assert result["checked_return_mean"] == 5


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("evaluation.env.id=Acrobot-v1", "evaluation.env has other spaces"),
        ("evaluation.env.kwargs.level=3", "with evaluation.env, can't make CartPole-v1"),
        ("evaluation.env.kwarg.level=3", "evaluation.env should change only id, kwargs"),
        ("evaluation.env.wrappers=7", "with evaluation.env, env.wrappers should be a list"),
    ],
)
def test_a_held_out_environment_that_does_not_fit_is_refused_at_once(tmp_path, setting, message):
    ended = pronk("train", "cartpole", setting, "--run-dir", tmp_path)
    assert (ended.returncode, message in ended.stderr) == (2, True), ended.stderr


@pytest.mark.slow
def test_a_policy_that_breaks_its_limit_reaches_no_goal_and_is_not_the_best(tmp_path):
    settings = "constraints.fuel=-1", "stop.return_mean=1", "stop.steps=8000"
    output, result = train(tmp_path, THROTTLE, *settings)
    assert (result["stopped_by"], result["return_mean"] > 1) == ("steps", True)
    assert "No checkpoint is known to keep to the constraints" in output
    assert "none is the best" in pronk("eval", tmp_path, "--checkpoint=best").stderr


@pytest.mark.slow
def test_a_goal_within_a_limit_is_confirmed_with_its_cost(tmp_path):
    settings = "env.kwargs.is_box=true", "constraints.fuel=2", "stop.return_mean=3.5"
    output, result = train(tmp_path, THROTTLE, *settings, "stop.steps=1_000_000")
    assert (result["stopped_by"], result["checked_info_fuel"] <= 2) == ("return_mean", True)
    assert " at a fuel of " in output
    assert played(tmp_path, "--checkpoint=best", "--episodes=200")["info_fuel"] < 2.1


def balance(observation, info):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "logs"
    policy = "--policy=tests.end_to_end.test_projects:balance"
    ended = pronk("record", "CartPole-v1", policy, "--steps=4000", "--output", folder)
    assert "8 episodes and 4,000 steps, with a mean return of 500.00" in ended.stdout, ended.stderr
    return folder


@pytest.mark.slow
def test_a_short_imitation_of_a_table_measures_the_saved_policy_and_can_be_played(tmp_path):
    seen = np.random.default_rng(0).uniform(-1, 1, (2000, 3))
    rows = np.column_stack([np.arange(2000) // 100, seen, 1.5 * seen[:, 0]])
    header = "episode,observation_0,observation_1,observation_2,action"
    np.savetxt(table := tmp_path / "steps.csv", rows, "%g", ",", header=header, comments="")
    _, result = train(run := tmp_path / "run", table, "algo.name=bc", "stop.steps=30_000")
    actions = load_policy(run).predict(seen, deterministic=True)[0]
    error = np.sqrt(np.mean((actions[:, 0] / 1.5 - seen[:, 0]) ** 2))
    assert result["held_out_action_error"] == pytest.approx(error, abs=0.05)
    assert played(run, "env.id=Pendulum-v1")["return_mean"] < 0


def test_imitation_with_no_environment_reports_what_it_can_and_resumes(logs, tmp_path):
    output, result = train(tmp_path, logs, "algo.name=bc", "stop.steps=100_000")
    assert "return is unknown" in output
    assert (result["return_mean"], result["actors"]) == (None, 0)
    assert result["held_out_accuracy"] > 0.9
    _, resumed = train(tmp_path, tmp_path, "stop.steps=150_000")
    assert resumed["env_steps"] == resumed["trained_steps"] >= 150_000
    assert "name an environment with env.id" in pronk("eval", tmp_path).stderr
    assert played(tmp_path, "env.id=CartPole-v1")["return_mean"] > 450
    assert pronk("export", tmp_path, "--output", tmp_path / "policy.onnx").stderr == ""


@pytest.mark.slow
def test_an_offline_run_uses_its_environment_only_to_evaluate_and_check(logs, tmp_path):
    settings = f"dataset.path={logs}", "dataset.offline=true", "stop.return_mean=450"
    _, result = train(tmp_path, "CartPole-v1", *settings, *OFTEN)
    assert (result["stopped_by"], result["episodes"]) == ("return_mean", 0)
    assert result["checked_return_mean"] >= 450


def test_a_data_set_of_other_spaces_is_named(logs, tmp_path):
    ended = pronk("train", "Acrobot-v1", f"dataset.path={logs}", "--run-dir", tmp_path)
    assert ended.returncode == 2
    assert "in episode 0, observation is declared with shape (6,), and has (4,)" in ended.stderr


@pytest.mark.slow
def test_the_inventory_example_starts_near_its_rule_and_then_beats_it(tmp_path):
    rule = "record", "shop:Shop", "--policy=shop:reorder", "--episodes=200"
    pronk(*rule, "--output", tmp_path / "logs", cwd=INVENTORY)
    tested = pronk(*rule, "env.kwargs.years=[7]", "--output", tmp_path / "test", cwd=INVENTORY)
    usual = float(tested.stdout.split()[-1])
    run = tmp_path / "run"
    train(run, "run.yaml", f"dataset.path={tmp_path / 'logs'}", "stop.steps=600_000", cwd=INVENTORY)
    returns = [x["return_mean"] for x in read_lines(run / "metrics.jsonl") if x["return_mean"]]
    assert min(returns) > 1.25 * usual
    arguments = "env.kwargs.years=[7]", "--checkpoint=best", "--episodes=200"
    assert played(run, *arguments, cwd=INVENTORY)["return_mean"] > usual
