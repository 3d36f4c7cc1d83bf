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
        ({"id": "builtins:dict"}, "should give a gymnasium.Env, and gave a dict"),
        ({"id": "CartPole-v1", "kwargs": {"wings": 2}}, "unexpected keyword argument 'wings'"),
        ({"id": "CartPole-v1", "atari": {"noop_max": 3}}, "CartPole-v1 is not one"),
        ({"id": "ALE/Pong-v5", "kwargs": {"frameskip": 2}}, "from env.atari"),
        ({"id": "FrozenLake-v1"}, "observation space is a Discrete"),
    ],
)
def test_a_bad_environment_is_explained(settings, message):
    with pytest.raises(InputError, match=message):
        make_envs(EnvConfig(**settings), 1)


def play_pong(steps=60, **atari):
    envs = make_envs(EnvConfig(id="ALE/Pong-v5", atari=atari), 2)
    envs.reset(np.array([1, 2]))
    actions = np.random.default_rng(0).integers(6, size=steps)
    return envs, [envs.step(np.array([action] * 2)).observations.copy() for action in actions]


def test_atari_is_sticky_only_when_asked_whatever_the_ids_default():
    _, plain = play_pong(noop_max=0)
    _, sticky = play_pong(noop_max=0, sticky_actions=0.25)
    _, idled = play_pong()
    assert all((a == b).all() for a, b in plain)
    assert not all((a == b).all() for a, b in sticky)
    assert not all((a == b).all() for a, b in idled)


def test_atari_keys_shape_the_spaces():
    envs, _ = play_pong(1, frame_size=50, frame_stack=2, full_action_space=True)
    assert (envs.spaces.observation.shape, envs.spaces.action.n) == ((2, 50, 50), 18)
