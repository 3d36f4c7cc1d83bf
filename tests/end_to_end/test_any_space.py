"""Generated spaces, from the environment through the wire to the learner, and back."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from torch.testing import assert_close

import pronk
from pronk.acting.player import NoLegalActionError
from pronk.config.env import EnvConfig
from pronk.data.spaces import leaves
from pronk.envs.checks.calls import Calls
from pronk.envs.vector.looped import LoopedEnvs
from pronk.errors import InputError
from pronk.wire.spaces import decode_spaces, encode_spaces
from tests.support.envs import Anything
from tests.support.pipeline import Pipeline, make_config, pipeline_on, toy
from tests.support.spaces import random_space

CORES = ["none", "lstm", "gru", "gtrxl"]
HUGE = np.finfo(np.float32).max


def at(value, path):
    return at(value[path[0]], path[1:]) if path else value


@pytest.mark.parametrize("seed", range(80))
def test_the_learner_sees_what_was_given_and_every_action_is_in_the_space(tmp_path, seed):
    random = np.random.default_rng(seed)
    observation, action = random_space(random, images=True), random_space(random, images=False)
    model = {"core": CORES[seed % 4], "core_size": 8, "layers": [8], "initial_log_std": 1}
    model |= {"normalize_observations": seed % 3 == 0, "shared": seed % 5 > 0}
    settings = {"model": model, "algo": {"minibatch_steps": 6}}
    pipeline, envs = pipeline_on(observation, action, untidy=seed % 8 < 4, **settings)
    spaces = decode_spaces(encode_spaces(pipeline.spaces))
    assert encode_spaces(spaces) == encode_spaces(pipeline.spaces)
    assert (spaces.env.observation, spaces.env.action) == (observation, action)

    batches = [pipeline.next_batch() for _ in range(2)]
    for name, (path, leaf) in leaves(observation, "observation").items():
        seen = np.concatenate([batch.observations[name][:-1].numpy() for batch in batches])
        given = np.array([[at(x, path) for x in env.given[:12]] for env in envs], leaf.dtype)
        np.testing.assert_array_equal(seen, given.swapaxes(0, 1), strict=True)
    for batch in batches:
        log_probs = pipeline.network.unroll(batch).policy.log_prob(batch.actions)
        assert_close(log_probs, batch.log_probs, atol=1e-5, rtol=1e-6)
    assert not pipeline.trainer.train(batches[0], 0, 0).skipped

    policy, state = pipeline.saved_policy(tmp_path), None
    for given in envs[0].given[:3]:
        chosen, state = policy.predict(given, state)
        assert action.contains(chosen)


@pytest.mark.parametrize(
    "action",
    [
        Discrete(3, start=-7),
        MultiDiscrete([[2, 5], [3, 1]], start=[[1, -2], [0, 9]]),
        Box(0.1, 0.7, ()),
        Box(-np.inf, np.inf, (2, 2)),
        Box(0, np.inf, (2,)),
        Box(-HUGE, HUGE, (2,)),
        Box(-3, 9, (2,), np.int32),
    ],
    ids=str,
)
def test_awkward_actions_are_finite_varied_and_in_the_space(action):
    pipeline, envs = pipeline_on(Box(0, 1, ()), action)
    pipeline.train(8)
    taken = np.array([env.taken[:30] for env in envs])
    assert np.abs(taken).max() < 100
    assert len(np.unique(taken)) >= 3


def test_an_untidy_environment_trains_to_the_same_weights_as_a_tidy_one():
    space = Dict(b=Box(-1, 1, (3,)), a=Tuple([Discrete(3), Box(-1, 1, (2,))]), c=Box(0, 1, ()))
    settings = {"connectors": {"observations": ["frame_stack"]}, "model": {"core": "gru"}}
    tidy, untidy = (
        pipeline_on(space, Discrete(2), untidy, **settings)[0].train(3).trainer.weights()
        for untidy in (False, True)
    )
    assert_close(untidy, tidy, atol=0, rtol=0)


def test_an_observation_outside_its_choices_or_of_another_shape_is_named():
    for given, message in ((np.int64(3), "a holds 3, which is not in Discrete"), ([0, 1], "shape")):
        env = Anything(Dict(a=Discrete(3)), Discrete(2))
        env.source.sample = lambda given=given: {"a": given}
        with pytest.raises(InputError, match=message):
            LoopedEnvs(lambda _, env=env: env, 1, EnvConfig(id="given"), Calls()).reset(
                np.array([1])
            )


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("where", ["observation", "info"])
@pytest.mark.parametrize("env_id", [toy("Masked"), toy("Masked-v0")])
def test_one_legal_action_of_a_thousand_is_certain_for_actor_and_learner(env_id, where, core):
    env = {"kwargs": {"actions": 1000, "legal": 1, "where": where}}
    pipeline = Pipeline(make_config(env_id, env=env, model={"core": core})).train(2)
    batch = pipeline.next_batch()
    legal = batch.observations["action_mask"][:-1].int().argmax(-1)
    assert torch.equal(batch.actions["action"][batch.valid], legal[batch.valid])
    (update,) = pipeline.trainer.train(batch, 0, 0).updates
    assert (update["entropy"], update["kl"]) == (0, 0)
    assert np.isfinite(update["grad_norm"])


@pytest.mark.parametrize(
    ("observation", "info", "message"),
    [
        ([7], {}, r"shape \(3,\), and has \(1,\)"),
        ([1, 2, 3], {"action_mask": [1, 0]}, "first reset"),
    ],
)
def test_a_shape_or_a_mask_that_changes_after_the_reset_is_named(observation, info, message):
    pipeline, envs = pipeline_on(Box(0, 9, (3,)), Discrete(2))
    envs[1].step = lambda _: (observation, np.ones(1), False, False, info)
    with pytest.raises(InputError, match=message):
        pipeline.next_batch()


def test_no_legal_action_is_a_named_error():
    pipeline = Pipeline(make_config(toy("Masked"), env={"kwargs": {"legal": 0}}))
    with pytest.raises(NoLegalActionError, match="action_mask allows no action"):
        pipeline.next_batch()


def test_a_nested_mask_covers_the_choices_of_a_mixed_action(tmp_path):
    action = Dict(turn=MultiDiscrete([2, 3]), aim=Box(0, 1), keys=MultiBinary(2), move=Discrete(2))
    masks = Dict(turn=Tuple([MultiBinary(2), MultiBinary(3)]), move=MultiBinary(2))
    made = Anything(Dict(x=Box(0, 1), action_mask=masks), action)
    given = {"x": [0.5], "action_mask": {"turn": ([0, 1], [1, 0, 0]), "move": [0, 1]}}
    made.source.sample = lambda: given
    pipeline = Pipeline(
        make_config(envs=1), envs=LoopedEnvs(lambda _: made, 1, EnvConfig(id="given"), Calls())
    ).train(3)
    assert {(*x["turn"], x["move"]) for x in made.taken} == {(1, 0, 1)}
    assert len({tuple(x["keys"]) for x in made.taken}) == 4
    assert pipeline.saved_policy(tmp_path).predict(given)[0]["turn"].tolist() == [1, 0]


def test_a_mask_of_the_wrong_size_is_refused():
    with pytest.raises(InputError, match=r"action_mask has 4 elements, .* have 3 choices"):
        pipeline_on(Dict(action_mask=MultiBinary(4)), Discrete(3))


def test_a_loaded_policy_asks_for_the_mask_that_came_in_info(tmp_path):
    policy = Pipeline(make_config(toy("Masked"))).saved_policy(tmp_path)
    masks = np.eye(6, dtype=bool)
    assert policy.predict(np.zeros((6, 1)), action_mask=masks)[0].tolist() == [0, 1, 2, 3, 4, 5]
    assert policy.predict([0], action_mask=masks[4])[0] == 4
    with pytest.raises(pronk.InputError, match="needs `action_mask="):
        policy.predict([0])
