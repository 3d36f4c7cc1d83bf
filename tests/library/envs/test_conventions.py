"""The conventions of other libraries, tried with those libraries."""

import inspect
from functools import partial

import gym
import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from sb3_contrib.common.envs import InvalidActionEnvDiscrete, InvalidActionEnvMultiDiscrete
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DQN, PPO

import pronk
from pronk.config.algorithms import BUILT_IN
from pronk.config.callables import callers_objects
from pronk.config.checking import config_fields
from pronk.config.foreign_names import TRANSLATIONS
from pronk.config.loading import load_config
from pronk.data.spaces import MASK
from pronk.envs.making import make_envs
from pronk.errors import InputError
from tests.support.brought import Counter, Instruction
from tests.support.pipeline import Pipeline, make_config


@pytest.fixture
def pipeline_of():
    with callers_objects() as objects:
        yield lambda make, **more: Pipeline(make_config(objects.named(make, "env.id"), **more))


def masked():
    return InvalidActionEnvDiscrete(dim=8, ep_length=5, n_invalid_actions=6)


@pytest.mark.parametrize(
    "make",
    [
        masked,
        lambda: gymnasium.wrappers.TimeLimit(masked(), 3),
        lambda num_envs: SyncVectorEnv([masked] * num_envs),
        lambda num_envs: SyncVectorEnv([masked] * num_envs, autoreset_mode="SameStep"),
    ],
)
def test_the_mask_of_an_action_masks_method_is_obeyed(pipeline_of, make, tmp_path):
    pipeline = pipeline_of(make, steps=20)
    batch = pipeline.next_batch()
    masks, actions = batch.observations[MASK][:-1], batch.actions["action"]
    assert (masks.sum(-1) == 2)[batch.valid].all()
    assert masks.gather(-1, actions[..., None])[batch.valid].all()
    assert masks.gather(-1, batch.observations["observation"][:-1, :, None])[batch.valid].all()
    only = np.arange(8) == 5
    assert pipeline.saved_policy(tmp_path).predict(0, action_masks=only)[0] == 5


class Forced(Counter):
    """Only the action `(copy + step) % 2` is legal, and `info` says so in a list."""

    def action_masks(self):
        return [(self.seen[0] + self.seen[2]) % 2 == action for action in range(2)]

    def reset(self, **kwargs):
        return super().reset(**kwargs)[0], {MASK: self.action_masks()}

    def step(self, action):
        return *super().step(action)[:-1], {MASK: self.action_masks()}


class ForcedByMethod(SyncVectorEnv):
    def __init__(self, num_envs):
        super().__init__([partial(Counter, i) for i in range(num_envs)])

    def action_masks(self):
        return tuple(Forced.action_masks(env) for env in self.envs)


def forced(mode, num_envs):
    return SyncVectorEnv([partial(Forced, i) for i in range(num_envs)], autoreset_mode=mode)


@pytest.mark.parametrize(
    "make", [ForcedByMethod, *(partial(forced, x) for x in ("NextStep", "SameStep", "Disabled"))]
)
def test_each_copy_of_a_vector_environment_gets_its_own_mask(pipeline_of, make):
    batch = pipeline_of(make, steps=20).next_batch()
    copy, _, step = batch.observations["observation"][:-1].unbind(-1)
    assert ((copy + step) % 2 == batch.actions["action"])[batch.valid].all()


ONLY = Counter()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ONLY, "the same Counter object for two copies"),
        (lambda: gymnasium.wrappers.TimeLimit(ONLY, 5), "the same Counter object"),
        (lambda num_envs: SyncVectorEnv([lambda: ONLY] * num_envs), "the same Counter object"),
        (lambda num_envs: AsyncVectorEnv([Instruction] * num_envs), "shared_memory=False"),
        (lambda num_envs: DictInfoToList(SyncVectorEnv([Counter] * num_envs)), "DictInfoToList"),
    ],
)
def test_a_factory_that_would_give_wrong_steps_is_refused(pipeline_of, make, message):
    with pytest.raises(InputError, match=message):
        pipeline_of(make)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pronk.train("cartpole", ["stop.steps=1"]), "overrides should be a dict"),
        (lambda: pronk.evaluate("run", overrides="a=1"), "overrides should be a dict"),
        (lambda: pronk.evaluate(Counter()), "run_dir should be a run's folder"),
    ],
)
def test_arguments_of_another_type_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_other_forms_of_the_method_and_turning_it_off(pipeline_of):
    assert (
        pipeline_of(lambda: InvalidActionEnvMultiDiscrete([3, 4], 5, 2)).spaces.env.info_mask == 7
    )
    wrapped = pipeline_of(lambda: ActionMasker(Counter(), lambda _: [False, True]))
    assert wrapped.next_batch().actions["action"].all()
    assert not pipeline_of(masked, env={"use_action_masks": False}).spaces.env.info_mask


def test_an_environment_of_old_gym_trains_with_its_time_limit_as_a_truncation(pipeline_of):
    pipeline = pipeline_of(lambda: gym.wrappers.TimeLimit(gym.make("CartPole-v1"), 5))
    batch = pipeline.next_batch()
    assert batch.truncated[4].all()
    assert not batch.terminated.any()
    assert pipeline.returns == [5] * 4


@pytest.mark.parametrize(
    "methods",
    [
        {"reset": lambda self: self.seen},
        {"reset": lambda self, **_: self.seen},
        {"step": lambda self, action: (self.seen, 0, False, {})},
    ],
)
def test_the_old_interface_on_a_gymnasium_class_is_named(pipeline_of, methods):
    with pytest.raises(InputError, match=r"gym 0\.21"):
        pipeline_of(type("Old", (Counter,), methods)).next_batch()


@pytest.mark.parametrize("metrics", [["stats/step"], ["stats.step"], {"stats": {"step": "max"}}])
def test_nested_keys_and_successes_are_reported(metrics, tmp_path):
    pipeline = Pipeline(make_config("tests.support.brought:Counter", env={"metrics": metrics}))
    pipeline.saved_policy(tmp_path)
    report = pronk.evaluate(tmp_path, episodes=8)
    assert [x for key, x in report.items() if key.startswith("info_stats")] == [6.5]
    assert report.success_rate == 2 / 8  # An episode that lacks the key has failed.


def atari(env_id, **env):
    return make_envs(make_config(env_id, env=env).env, 1)


def screens(envs, steps=150):
    envs.reset(np.array([1]))
    actions = ({"action": np.array([t // 3 % 4])} for t in range(steps))
    return np.stack([envs.step(action).observations["observation"][0].copy() for action in actions])


def test_an_atari_id_keeps_its_sticky_actions_and_the_run_says_what_it_changes(caplog):
    own = screens(atari("ALE/Breakout-v5"))
    assert np.array_equal(own, screens(atari("ALE/Breakout-v5", atari={"sticky_actions": 0.25})))
    assert not caplog.text
    plain = screens(atari("ALE/Breakout-v5", atari={"sticky_actions": 0}))
    assert "repeat_action_probability=0.25 becomes env.atari.sticky_actions=0" in caplog.text
    assert not np.array_equal(own, plain)
    assert np.array_equal(plain, screens(atari("BreakoutNoFrameskip-v4")))
    assert "BreakoutNoFrameskip-v4: frameskip=1 becomes env.atari.frame_skip=4" in caplog.text


def test_atari_modes_difficulties_and_ram():
    variants = {"mode": 0}, {"mode": 1}, {"difficulty": 1}
    each = [screens(atari("ALE/SpaceInvaders-v5", kwargs=kwargs)) for kwargs in variants]
    assert {x.shape for x in each} == {(150, 4, 84, 84)}
    assert len({x.tobytes() for x in each}) == 3
    assert screens(atari("ALE/Breakout-v5", kwargs={"obs_type": "ram"})).shape == (150, 128)
    with pytest.raises(InputError, match=r"env\.atari\.frame_skip"):
        atari("ALE/Breakout-v5", kwargs={"frameskip": 2})


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("n_steps", "algo.unroll_steps"),
        ("algo.n_steps", "algo.unroll_steps"),
        ("algo.ent_coef", "algo.entropy_weight"),
        ("learning_rate", "algo.lr"),
        ("algo.batch_size", "algo.minibatch_steps"),
        ("policy_kwargs.net_arch", "model.layers"),
        ("algo.clip_range", "algo.ratio_clip here, with algo.name=appo or ppo"),
        ("model.fcnet_hiddens", "RLlib .* model.layers"),
        ("CartPole-v1.n_envs", "actors.envs_per_actor"),
        ("algo.n_step", "algo.name=dqn"),
        ("gamma", "algo.gamma"),
    ],
)
def test_another_librarys_setting_gets_pronks_key(key, hint):
    with pytest.raises(InputError, match=hint):
        load_config("cartpole", {key: 1})


def test_every_key_of_an_rl_zoo_file_is_translated_at_once(tmp_path):
    (file := tmp_path / "ppo.yml").write_text("Acrobot-v1: {n_envs: 8, ent_coef: 0.0, n_epochs: 4}")
    hints = "envs_per_actor.*entropy_weight.*algo.epochs.*env.id=Acrobot-v1"
    with pytest.raises(InputError, match=hints):
        load_config(str(file))


def test_every_translation_is_to_a_real_key_and_every_sb3_argument_has_one():
    keys = {key for algo in BUILT_IN.values() for key, _ in config_fields(algo)}
    assert {row.key for row in TRANSLATIONS} <= keys
    names = {name for algo in (PPO, A2C, DQN) for name in inspect.signature(algo).parameters}
    internal = {name for name in names if "buffer_" in name and name != "buffer_size"}
    for name in names - internal - {"env", "_init_setup_model", "optimize_memory_usage"}:
        with pytest.raises(InputError) as caught:
            load_config("cartpole", {f"algo.{name}": "?"})
        message = str(caught.value)
        assert "did you mean" not in message or message.endswith(f"{name}'?"), message
