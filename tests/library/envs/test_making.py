import gymnasium
import numpy as np
import pytest

from pronk.config.env import EnvConfig
from pronk.envs.making import make_envs
from pronk.errors import InputError
from tests.support.pipeline import toy


@pytest.mark.parametrize(
    ("env_id", "kind"),
    [
        ("CartPole-v1", "NativeEnvs"),
        ("CartPole", "NativeEnvs"),
        ("StatelessCartPole-v0", "NativeEnvs"),
        ("InvertedPendulum-v5", "LoopedEnvs"),
        ("Pendulum-v1", "LoopedEnvs"),
        ("ALE/Pong-v5", "AtariEnvs"),
        ("PongNoFrameskip-v4", "AtariEnvs"),
        (toy("Counter"), "LoopedEnvs"),
        (toy("NextStep-v0"), "NativeEnvs"),
        (toy("SameStep-v0"), "LoopedEnvs"),
    ],
)
def test_the_fastest_exact_form_is_chosen(env_id, kind):
    assert type(make_envs(EnvConfig(id=env_id), 2)).__name__ == kind


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"id": "CartPol-v1"}, "unknown environment 'CartPol-v1'; did you mean 'CartPole-v1'"),
        ({"id": "ALE/Pongg-v5"}, "did you mean 'ALE/Pong-v5'"),
        ({"id": toy("Countr")}, "did you mean 'tests.support.envs:Counter'"),
        ({"id": "nowhere:Thing-v0"}, "can't import 'nowhere'"),
        (
            {"id": "tests.support.awkward:no_environment"},
            "should give a gymnasium.Env, .*, and gave a dict",
        ),
        ({"id": "CartPole-v1", "kwargs": {"wings": 2}}, "unexpected keyword argument 'wings'"),
        ({"id": "CartPole-v1", "atari": {"noop_max": 3}}, "CartPole-v1 is not one"),
        ({"id": "ALE/Pong-v5", "kwargs": {"frameskip": 2}}, "set env.atari.frame_skip"),
        ({"id": "CartPole-v1", "wrappers": ["gymnasium.wrappers:TimeLimt"]}, "mean '.*:TimeLimit'"),
        ({"id": "CartPole-v1", "wrappers": ["gymnasium.wrappers:TimeLimit"]}, "max_episode_steps"),
    ],
)
def test_a_bad_environment_is_explained(settings, message):
    with pytest.raises(InputError, match=message):
        make_envs(EnvConfig(**settings), 1)


def test_wrappers_go_on_in_order_with_their_settings():
    rescale = {"name": "gymnasium.wrappers:ClipReward", "max_reward": 0.5}
    square = {"name": "gymnasium.wrappers:ReshapeObservation", "shape": [2, 2]}
    limit = {"name": "gymnasium.wrappers:TimeLimit", "max_episode_steps": 1}
    envs = make_envs(EnvConfig(id="CartPole-v1", wrappers=[rescale, limit, square]), 1)
    assert envs.reset(np.array([1]))["observation"].shape == (1, 2, 2)
    step = envs.step({"action": np.array([0])})
    assert (step.rewards.tolist(), step.truncated.tolist()) == ([0.5], [True])


def test_stateless_cartpole_is_cartpole_less_its_velocities_in_both_forms():
    for make in (gymnasium.make, gymnasium.make_vec):
        ours, theirs = make("pronk.envs:StatelessCartPole-v0"), make("CartPole-v1")
        assert (ours.reset(seed=1)[0] == theirs.reset(seed=1)[0][..., [0, 2]]).all()
        action = ours.action_space.sample()
        assert (ours.step(action)[0] == theirs.step(action)[0][..., [0, 2]]).all()
    assert gymnasium.spec("StatelessCartPole-v0").max_episode_steps == 500


def play_pong(steps=60, **atari):
    envs = make_envs(EnvConfig(id="ALE/Pong-v5", atari=atari), 2)
    envs.reset(np.array([1, 2]))
    actions = np.random.default_rng(0).integers(6, size=steps)
    return envs, [
        envs.step({"action": np.array([x] * 2)}).observations["observation"].copy() for x in actions
    ]


def test_sticky_actions_and_no_ops_are_the_only_randomness_in_an_atari_game():
    _, plain = play_pong(noop_max=0, sticky_actions=0)
    _, sticky = play_pong(noop_max=0)  # A v5 id has sticky actions.
    _, idled = play_pong(sticky_actions=0)
    assert all((a == b).all() for a, b in plain)
    assert not all((a == b).all() for a, b in sticky)
    assert not all((a == b).all() for a, b in idled)


def test_atari_keys_shape_the_spaces():
    envs, _ = play_pong(1, frame_size=50, frame_stack=2, full_action_space=True)
    assert (envs.spaces.observation.shape, envs.spaces.action.n) == ((2, 50, 50), 18)
