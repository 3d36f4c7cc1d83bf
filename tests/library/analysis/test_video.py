import av
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from PIL import Image, ImageSequence

from pronk import InputError
from pronk.analysis.video import record
from pronk.config.callables import callers_objects
from pronk.envs.filming import Film
from tests.support.envs import Paints
from tests.support.pipeline import Pipeline, make_config, toy


def filmed(tmp_path, name, env_id=None, seconds=60, **kwargs):
    config = make_config(env_id or toy("Paints"), envs=1, env={"kwargs": kwargs})
    policy = Pipeline(config).saved_policy(tmp_path / "run")
    record(policy, tmp_path / name, seconds, seed=0, deterministic=False)
    return tmp_path / name


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_a_gif_has_each_frame_of_one_episode_and_its_last(tmp_path, ending):
    with Image.open(filmed(tmp_path, "a.GIF", ending=ending)) as gif:
        greys = [x.convert("L").getpixel((0, 0)) for x in ImageSequence.Iterator(gif)]
        assert (gif.size, gif.info["duration"]) == ((21, 15), 100)
    assert greys == [0, 40, 80, 120, 160, 200]


def takes_no_mode():
    return Paints()


def resets_at_once(num_envs, render_mode=None):
    return SyncVectorEnv([lambda: Paints(render_mode)] * num_envs, autoreset_mode="SameStep")


@pytest.mark.parametrize(("make", "last"), [(takes_no_mode, 200), (resets_at_once, 160)])
def test_other_factories_are_filmed_without_a_frame_of_the_next_episode(tmp_path, make, last):
    with callers_objects() as objects:
        file = filmed(tmp_path, "a.gif", objects.named(make, "env.id"))
    with Image.open(file) as gif:
        greys = [x.convert("L").getpixel((0, 0)) for x in ImageSequence.Iterator(gif)]
    assert greys == list(range(0, last + 1, 40))


def test_an_mp4_is_cut_off_in_time(tmp_path):
    with av.open(filmed(tmp_path, "a: b.mp4", seconds=0.4)) as video:
        assert video.streams.video[0].average_rate == 10
        greys = [x.to_ndarray(format="rgb24").mean() for x in video.decode()]
    assert greys == pytest.approx([0, 40, 80, 120], abs=4)


@pytest.mark.parametrize(
    ("env_id", "size"), [("CartPole-v1", (600, 400)), ("ALE/Pong-v5", (160, 210))]
)
def test_real_environments_are_filmed(tmp_path, env_id, size):
    with Image.open(filmed(tmp_path, "a.gif", env_id, seconds=2)) as gif:
        assert gif.size == size
        assert gif.n_frames > 3


def test_the_atari_game_that_is_shown_is_the_one_that_is_played():
    config = make_config("ALE/Breakout-v5", env={"atari": {"sticky_actions": 0.25}})
    film, random = Film(config.env, 0), np.random.default_rng(0)
    film.envs.reset(np.array([5]))
    for _ in range(150):
        step = film.envs.step({"action": random.integers(4, size=1)})
        shown = Image.fromarray(film.frames.pop()).convert("L").resize((84, 84), Image.BOX)
        paddles = (
            np.array(x)[76, 6:78] > 40 for x in (shown, step.observations["observation"][0, -1])
        )
        assert np.not_equal(*paddles).sum() <= 2


@pytest.mark.parametrize(
    ("name", "env", "kwargs", "message"),
    [
        ("a.avi", "Paints", {}, "should be an .mp4 or a .gif"),
        ("absent/a.gif", "Paints", {}, "can't write .*No such file"),
        ("a.mp4", "Paints", {"frame_shape": [4, 4]}, "should give uint8"),
        ("a.gif", "Counter", {}, "render_mode"),
    ],
)
def test_bad_input_leaves_no_file(tmp_path, name, env, kwargs, message):
    with pytest.raises(InputError, match=message):
        filmed(tmp_path, name, toy(env), **kwargs)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
