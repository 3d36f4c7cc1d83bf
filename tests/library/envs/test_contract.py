"""What an environment may do, and what is refused, within one process."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from pronk.config.env import EnvConfig
from pronk.envs.checks.calls import Calls
from pronk.envs.factories import make_in_first_folder
from pronk.envs.making import make_envs
from pronk.envs.vector.looped import LoopedEnvs
from pronk.envs.vector.native import NativeEnvs
from pronk.errors import InputError, RunError, format_traceback
from tests.support.awkward import Gives, GivesBatch
from tests.support.pipeline import Pipeline, evaluate, make_config, toy

BYTES, FLOATS = Box(0, 255, (1,), np.uint8), Box(-np.inf, np.inf, (1,))


def awkward(name):
    return f"tests.support.awkward:{name}"


def first_step(envs):
    envs.reset(np.array([0]))
    return envs.step({"action": np.array([0])})


@pytest.fixture(params=["single", "vector"])
def giving(request):
    if request.param == "vector":
        return lambda *given: NativeEnvs(GivesBatch(*given), EnvConfig(id="given"), Calls())
    return lambda *given: LoopedEnvs(lambda _: Gives(*given), 1, EnvConfig(id="given"), Calls())


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (BYTES, np.float32([0.9]), r"observation holds 0.9 \(float32\).*uint8"),
        (BYTES, [-1], "holds -1 .*uint8"),
        (BYTES, [300], "holds 300 .*uint8"),
        (BYTES, [np.nan], "holds nan .*uint8"),
        (BYTES, [2**80], "uint8"),
        (BYTES, ["7"], "holds '7' .*uint8"),
        (Box(0, 1, (1,), np.bool_), [2], "holds 2 .*bool"),
        (Discrete(3), 1.5, "holds 1.5 .*int64"),
        (MultiBinary(1), [257], "holds 257 .*int8"),
        (FLOATS, [None], "holds None .*float32"),
        (FLOATS, [1j], "holds 1j .*float32"),
        (FLOATS, [1e300], r"holds 1e\+300 .*float32"),
        (FLOATS, [[1], [1, 2]], "not an array of numbers"),
    ],
)
def test_a_value_that_its_space_cannot_hold_is_named(giving, space, value, message):
    with pytest.raises(InputError, match=message):
        first_step(giving(space, value))


@pytest.mark.parametrize(
    ("space", "value"),
    [(BYTES, [7.0]), (BYTES, np.array([7], object)), (FLOATS, torch.tensor([7.0]).bfloat16())],
)
def test_a_value_that_fits_may_have_any_type(giving, space, value):
    step = first_step(giving(space, value, torch.ones(1, requires_grad=True)))
    observation = step.observations["observation"]
    assert (observation.item(), observation.dtype, step.rewards.tolist()) == (7, space.dtype, [1])


@pytest.mark.parametrize("reward", [None, "1.5", 1j, [1, 2], {"a": 1}])
def test_a_reward_must_be_one_number(giving, reward):
    with pytest.raises(InputError, match="the reward"):
        first_step(giving(FLOATS, [0], reward))


def test_a_policy_names_the_part_that_it_cannot_hold(tmp_path):
    envs = LoopedEnvs(
        lambda _: Gives(Dict(arm=BYTES), {"arm": [1]}), 4, EnvConfig(id="given"), Calls()
    )
    policy = Pipeline(make_config(), envs=envs).saved_policy(tmp_path)
    for observation in ([0.5], [[1], [0.5]]):
        with pytest.raises(InputError, match=r"arm holds 0\.5"):
            policy.predict({"arm": observation})


def test_copies_must_have_the_same_spaces():
    with pytest.raises(InputError, match=r"copy 1 differs .* 3 choices instead of 2"):
        make_envs(EnvConfig(id=awkward("Grows")), 2)


@pytest.mark.parametrize(
    ("when", "kind"), [("make", InputError), ("reset", RunError), ("step", RunError)]
)
def test_an_exit_is_a_failure_with_a_traceback_of_the_users_code(when, kind):
    with pytest.raises(kind, match=rf"{when}.*sys\.exit\(0\)") as caught:
        first_step(make_envs(EnvConfig(id=awkward("Fails"), kwargs={"when": when}), 1))
    files = [x for x in format_traceback(caught.value).splitlines() if x.startswith("  File")]
    assert ["awkward.py" in line for line in files] == [True, True]


@pytest.mark.parametrize("settings", [{"id": "nowhere:Env"}, {"kwargs": {"wings": 2}}])
def test_an_ordinary_refusal_has_no_traceback(settings):
    with pytest.raises(InputError) as caught:
        make_envs(EnvConfig(**{"id": toy("Counter"), **settings}), 1)
    assert format_traceback(caught.value) == ""


@pytest.mark.parametrize("how", ["exit", "raise"])
def test_a_failure_to_close_is_one_warning(how, caplog):
    make_envs(EnvConfig(id=awkward("Fails"), kwargs={"when": "close", "how": how}), 3).close()
    (message,) = caplog.messages
    assert message.startswith("the environment's close failed")


def test_an_environment_may_change_folder_only_once(tmp_path, monkeypatch):
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/level").write_text("1")
    monkeypatch.chdir(tmp_path)
    moves = ["assets"]

    def make():
        if moves:
            monkeypatch.chdir(moves.pop())
        return Path("level").read_text()

    assert [make_in_first_folder(str(tmp_path), make) for _ in range(3)] == ["1"] * 3


@pytest.mark.parametrize(
    "settings",
    [
        {"id": toy("Counter"), "wrappers": ["gymnasium.wrappers:NormalizeObservation"]},
        {"id": awkward("normalized")},
        {"id": awkward("NormalizedSpec-v0")},
        *(
            {"id": awkward("NormalizedBatch-v0"), "kwargs": {"where": where}}
            for where in ("outside", "inside", "processes")
        ),
    ],
)
def test_a_normalizing_wrapper_is_refused_unless_the_policy_is_trained(settings, caplog):
    with pytest.raises(InputError, match=r"model\.normalize_observations"):
        make_envs(EnvConfig(**settings), 2)
    make_envs(EnvConfig(**settings), 2, is_trained=True).close()
    assert caplog.text.count("model.normalize_observations") == 1


def test_frozen_statistics_are_accepted_and_normalized_rewards_get_a_warning(caplog):
    wrappers = ["gymnasium.wrappers:NormalizeReward"]
    make_envs(EnvConfig(id=awkward("normalized"), kwargs={"frozen": True}, wrappers=wrappers), 2)
    (message,) = caplog.messages
    assert "scale_rewards" in message


def test_autograd_works_in_training_and_evaluation(tmp_path):
    pipeline = Pipeline(make_config(awkward("Differentiable"))).train(2)
    report = evaluate(pipeline.saved_policy(tmp_path), 5, seed=0, deterministic=False)
    assert {*pipeline.returns, *report["returns"]} == {10}


def test_evaluation_seeds_the_global_generators_and_restores_them(tmp_path):
    policy = Pipeline(make_config(awkward("Gambler"))).saved_policy(tmp_path)
    returns, later = [], []
    for callers_seed, seed in [(1, 0), (2, 0), (1, 1)]:
        random.seed(callers_seed), np.random.seed(callers_seed), torch.manual_seed(callers_seed)
        returns.append(evaluate(policy, 3, seed=seed, deterministic=False)["returns"])
        later.append((random.random(), np.random.random(), torch.rand(()).item()))
    assert returns[0] == returns[1] != returns[2]
    assert later[0] == later[2] != later[1]


def test_an_episode_is_cut_off_at_the_limit_and_the_next_starts_afresh(tmp_path):
    policy = Pipeline(make_config(awkward("EndsOnce"), envs=2)).saved_policy(tmp_path)
    report = evaluate(policy, 7, seed=0, deterministic=False, max_episode_steps=20)
    assert (report["returns"], report["cut_episodes"]) == ([3, 3, 20, 20, 3, 3, 20], 3)
    report = evaluate(policy, 2, seed=0, deterministic=False, max_episode_steps=3)
    assert report["cut_episodes"] == 0


def test_a_long_episode_brings_one_notice_of_the_limit(tmp_path, caplog):
    policy = Pipeline(make_config(awkward("EndsOnce"), envs=1)).saved_policy(tmp_path)
    evaluate(policy, 2, seed=0, deterministic=True, max_episode_steps=10_050)
    (message,) = caplog.messages
    assert "limit of 10,050 steps" in message
