"""What an environment with images gets, on a CPU and on a GPU."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from pronk.config.loading import load_config
from pronk.config.recipes import recipe_config
from pronk.errors import InputError
from pronk.launch.local import probe as probe_module
from pronk.launch.local.probe import probing

CAMERA = "tests.library.config.test_image_recipes:Camera"
GAME = "ALE/Breakout-v5"


class Camera(gymnasium.Env):
    def __init__(self, side=32, steers=False):
        self.observation_space = Box(0, 255, (side, side, 3), np.uint8)
        self.action_space = Box(-1, 1, (1,)) if steers else Discrete(2)


@pytest.fixture(scope="module")
def probe():
    with probing() as found:
        yield found


@pytest.fixture(autouse=True)
def without_gpu(monkeypatch):
    monkeypatch.setattr(probe_module, "may_have_gpu", lambda: False)


@pytest.mark.parametrize(
    ("env_id", "overrides", "preset"),
    [
        (GAME, {}, "atari-cpu"),
        (GAME, {"algo.name": "dqn", "algo.lr": 1e-4, "actors.count": 2}, "atari-cpu"),
        (GAME, {"learner.device": "cuda"}, "atari"),
        (GAME, {"algo.name": "ppo"}, "atari"),
        (GAME, {"algo.entropy_weight": 0.1}, "atari"),
        (GAME, {"actors.count": 8}, "atari"),
        (GAME, {"model.core": "lstm"}, "atari"),
        (GAME, {"model.encoder": "nature"}, "atari"),
        (GAME, {"model": {"convolutions": [[8, 50, 1]]}}, "atari"),
        (CAMERA, {}, "pixels-cpu"),
        (CAMERA, {"env.kwargs.side": 500}, "pixels"),
        (CAMERA, {"algo.unroll_steps": 20, "actors.envs_per_actor": 3}, "pixels-cpu"),
        (CAMERA, {"env.kwargs.steers": True}, "pixels"),
        (CAMERA, {"connectors.observations": [{"name": "resize", "size": 10}]}, "pixels"),
    ],
)
def test_a_cpu_replays_unless_the_settings_rule_that_out(probe, env_id, overrides, preset):
    config, reason = recipe_config(env_id, overrides, probe)
    assert reason.startswith(f"{preset}, ")
    assert (config.algo.name == "dqn") == preset.endswith("-cpu")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"algo.replay_ratio": -1}, "algo.replay_ratio.* greater than 0"),
        ({"algo.quantiles": 8, "algo.epsilonn": 0.1}, "epsilonn"),
        ({"algo.name": "ppo", "algo.entropy_weight": "much"}, "algo.entropy_weight"),
    ],
)
def test_a_mistake_is_explained_for_the_algorithm_that_would_run(probe, overrides, cause):
    with pytest.raises(InputError, match=cause):
        recipe_config(GAME, overrides, probe)


def test_a_gpu_counts_only_if_torch_can_use_it_and_the_learner_may(probe, monkeypatch):
    monkeypatch.setattr(probe_module, "may_have_gpu", lambda: True)
    assert probe.has_gpu() == torch.cuda.is_available()
    monkeypatch.setattr(probe, "has_gpu", lambda: True)
    assert recipe_config(GAME, {}, probe)[0].algo.name == "impala"
    assert recipe_config(GAME, {"learner.device": "cpu"}, probe)[0].algo.name == "dqn"


def test_the_replay_of_large_images_fits_in_two_gibibytes(probe):
    def steps(**overrides):
        return recipe_config(CAMERA, {"env.kwargs.side": 200, **overrides}, probe)[0].algo

    assert 0.95 < steps().replay_steps * 200 * 200 * 3 / 2**31 < 1
    resize = {"observations": [{"name": "resize", "size": 32}]}
    assert steps(connectors=resize).replay_steps == 200_000
    assert steps(algo={"replay_steps": 50_000}).replay_steps == 50_000


@pytest.mark.parametrize("first", ["atari", "atari-cpu"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("role", ["resumed", "initial"])
def test_a_run_and_its_weights_keep_their_recipe_on_another_device(probe, first, device, role):
    earlier = load_config(first, {"env.id": GAME})
    config, _ = recipe_config(GAME, {"learner.device": device}, probe, **{role: earlier})
    assert (config.env, config.algo, config.model) == (earlier.env, earlier.algo, earlier.model)
