"""What an environment with images gets, on a CPU and on a GPU."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from pronk.config.loading import load_config
from pronk.errors import InputError
from pronk.launch.local.probe import probing
from pronk.recipes.plan import Resources
from pronk.runs.resolving import resolve_config
from tests.support.recipes import saved_run

CAMERA = "tests.library.recipes.test_images:Camera"
GAME = "ALE/Breakout-v5"


class Camera(gymnasium.Env):
    def __init__(self, side=32, steers=False):
        self.observation_space = Box(0, 255, (side, side, 3), np.uint8)
        self.action_space = Box(-1, 1, (1,)) if steers else Discrete(2)


@pytest.fixture(scope="module")
def probe():
    with probing() as found:
        yield found


def recipe_config(env_id, overrides, probe, run_dir=None, gpu=False):
    resources = Resources(has_gpu=lambda: gpu)
    config, recipe, _ = resolve_config(env_id, overrides, probe, resources, run_dir)
    return config, recipe.reason


@pytest.mark.parametrize(
    ("env_id", "overrides", "preset"),
    [
        (GAME, {}, "atari-cpu"),
        (GAME, {"algo.name": "dqn", "algo.lr": 1e-4, "actors.count": 2}, "atari-cpu"),
        (GAME, {"learner.device": "cuda"}, "atari-ppo"),
        (GAME, {"algo.name": "ppo"}, "atari-ppo"),
        (CAMERA, {"env.kwargs.side": 500, "stop.steps": 400}, "pixels-ppo"),
        (GAME, {"actors.count": 8}, "atari-cpu"),
        (GAME, {"model.core": "lstm"}, "atari-ppo"),
        (GAME, {"model.encoder": "nature"}, "atari-ppo"),
        (GAME, {"model": {"convolutions": [[8, 50, 1]]}}, "atari-ppo"),
        (GAME, {"algo.name": "impala"}, "atari"),
        (CAMERA, {"algo.name": "appo"}, "pixels"),
        (CAMERA, {}, "pixels-cpu"),
        (CAMERA, {"env.kwargs.side": 500}, "pixels-ppo"),
        (CAMERA, {"algo.unroll_steps": 20, "actors.envs_per_actor": 3}, "pixels-cpu"),
        (CAMERA, {"env.kwargs.steers": True}, "pixels-sac"),
        (CAMERA, {"connectors.observations": [{"name": "resize", "size": 10}]}, "pixels-ppo"),
    ],
)
def test_a_cpu_replays_unless_the_settings_rule_that_out(probe, env_id, overrides, preset):
    config, reason = recipe_config(env_id, overrides, probe)
    assert reason.startswith(f"{preset}, ")
    assert (config.algo.name == "dqn") == preset.endswith("-cpu")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"algo.entropy_weight": 0.1}, "algo.entropy_weight needs algo.name=impala"),
        ({"algo.replay_ratio": -1}, "algo.replay_ratio.* greater than 0"),
        ({"algo.quantiles": 8, "algo.epsilonn": 0.1}, "epsilonn"),
        ({"algo.name": "ppo", "algo.entropy_weight": "much"}, "algo.entropy_weight"),
    ],
)
def test_a_mistake_is_explained_for_the_algorithm_that_would_run(probe, overrides, cause):
    with pytest.raises(InputError, match=cause):
        recipe_config(GAME, overrides, probe)


def test_a_gpu_counts_only_if_the_learner_may_use_it(probe):
    assert recipe_config(GAME, {}, probe, gpu=True)[0].algo.name == "ppo"
    assert recipe_config(GAME, {"learner.device": "cpu"}, probe, gpu=True)[0].algo.name == "dqn"


def test_the_replay_of_large_images_fits_in_two_gibibytes(probe):
    def steps(**overrides):
        return recipe_config(CAMERA, {"env.kwargs.side": 200, **overrides}, probe)[0].algo

    assert 0.95 < steps().replay_steps * 200 * 200 * 3 / 2**31 < 1
    resize = {"observations": [{"name": "resize", "size": 32}]}
    assert steps(connectors=resize).replay_steps == 200_000
    assert steps(algo={"replay_steps": 50_000}).replay_steps == 50_000


@pytest.mark.parametrize("first", ["atari", "atari-cpu", "atari-ppo"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("role", ["resumed", "initial"])
def test_a_run_and_its_weights_keep_their_recipe_on_another_device(
    probe, tmp_path, first, device, role
):
    earlier = load_config(first, {"env.id": GAME})
    run_dir = str(saved_run(tmp_path / "run", earlier))
    overrides = {"learner.device": device}
    if role == "initial":
        overrides["init.run_dir"] = run_dir
    config, _ = recipe_config(GAME, overrides, probe, run_dir if role == "resumed" else None)
    assert (config.env, config.algo, config.model) == (earlier.env, earlier.algo, earlier.model)
