import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from pronk.config.loading import build_config, document_layers, load_config, read_document
from pronk.config.run import Config
from pronk.data.spaces import EnvSpaces
from pronk.recipes.facts import Facts
from pronk.recipes.plan import Planner, Resources, plan_processes
from tests.support.pipeline import make_config
from tests.support.recipes import resolved, saved_run

VECTORS = EnvSpaces(Box(0, 1, (4,)), Discrete(2)).parts()
IMAGES = EnvSpaces(Box(0, 255, (4, 84, 84), np.uint8), Discrete(2)).parts()


def planned(what, overrides, spaces, cpus, gpu=True):
    resources = Resources(cpus, lambda: gpu, 1000)
    planner = Planner(
        document_layers(read_document(what), what, overrides), what, lambda _: spaces.env
    )
    planner.fit_resources(resources)
    config = build_config(planner.layers, what)
    return config, plan_processes(config, spaces, resources)


@pytest.mark.parametrize(
    ("spaces", "cpus", "settings", "expected"),
    [
        (IMAGES, 1, {}, (1, 1, 1)),
        (IMAGES, 2, {}, (2, 1, 1)),
        (IMAGES, 8, {}, (5, 1, 4)),
        (IMAGES, 64, {}, (33, 1, 32)),
        (IMAGES, 64, {"algo": {"max_lag": 4}}, (5, 6, 32)),  # That keeps five actors busy.
        (IMAGES, 8, {"algo": {"name": "ppo", "minibatch_steps": 8}}, (1, 8, 8)),  # In turns.
        (VECTORS, 64, {"algo": {"max_lag": 100}}, (64, 1, 1)),
        (IMAGES, 8, {"actors": {"count": 3}, "learner": {"threads": 2}}, (3, 2, 2)),
    ],
)
def test_actors_and_threads_fit_the_cpus_and_the_lag(spaces, cpus, settings, expected):
    assert plan_processes(make_config(**settings), spaces, Resources(cpus)) == expected


@pytest.mark.parametrize(
    ("what", "overrides", "cpus", "actors", "batch", "lag"),
    [
        ("atari", {}, 2, 1, 512, 1),
        ("atari", {}, 16, 14, 1024, 7),
        ("atari", {}, 64, 56, 4096, 7),
        ("atari", {}, 208, 182, 4096, 23),
        ("atari", {"learner.ranks": 8}, 208, 182, 16384, 6),
        ("atari", {"algo.batch_steps": 512}, 16, 14, 512, 14),
        ("atari", {"algo": {"max_lag": 2}}, 16, 14, 4096, 2),
        ("atari", {"algo.batch_steps": 512, "algo.max_lag": 4}, 64, 5, 512, 4),
        ("atari", {"actors.count": 3}, 64, 3, 512, 3),
        ("atari", {"algo.drop_lag": 6, "algo.batch_steps": 512}, 64, 6, 512, 5),
        ("atari-paper", {}, 64, 18, 640, 8),
        ("pong-cpu", {}, 16, 3, 256, 2),
    ],
)
def test_a_gpu_run_grows_with_the_machine_except_where_a_size_was_chosen(
    what, overrides, cpus, actors, batch, lag
):
    config, sizing = planned(what, overrides, IMAGES, cpus)
    assert (sizing.actors, config.algo.batch_steps, config.lag_for(actors)) == (actors, batch, lag)
    assert Config.model_validate_json(config.model_dump_json()) == config


def test_a_gpu_leaves_a_given_lag_and_all_sizes_without_images():
    ppo = "atari-ppo", {"algo.max_lag": 0}, IMAGES, 16
    config, processes = planned(*ppo)
    assert config.algo.max_lag == 0
    assert processes.actors > planned(*ppo, gpu=False)[1].actors
    plain = "discrete", {"env.id": "any"}, VECTORS, 64
    assert planned(*plain) == planned(*plain, gpu=False)


def test_a_file_keeps_its_own_sizes_and_not_its_presets(tmp_path):
    (file := tmp_path / "run.yaml").write_text("{preset: atari, algo.max_lag: 3}")
    algo = planned(str(file), {}, IMAGES, 16)[0].algo
    assert (algo.batch_steps, algo.max_lag) == (4096, 3)


def test_a_resumed_run_keeps_its_sizes_on_other_resources(tmp_path):
    first = resolved("atari", {"reproducible": True}, gpu=True, cpus=64).config
    assert (first.algo.batch_steps, first.actors.count) == (4096, 56)
    run_dir = saved_run(tmp_path / "run", first)
    assert resolved("atari", {"reproducible": True}, run_dir, cpus=2).config == first


@pytest.mark.parametrize(("step_seconds", "actors"), [(3e-5, 4), (2e-4, 21), (0.01, 64)])
def test_a_large_machine_starts_the_actors_that_the_learner_can_use(step_seconds, actors):
    config = load_config("general-ppo", {"env.id": "any", "actors.envs_per_actor": 1})
    facts = Facts(cpu_seconds=step_seconds * 0.999)
    assert plan_processes(config, VECTORS, Resources(64), facts).actors == actors


@pytest.mark.parametrize(
    ("observation", "overrides", "envs"),
    [
        (Box(0, 1, (5000,)), {}, 16),
        (Box(0, 1, (50_000,)), {}, 2),
        (Box(0, 1, (50_000,)), {"actors.envs_per_actor": 8}, 8),
        (Box(0, 255, (256, 256, 3), np.uint8), {}, 16),
    ],
)
def test_an_actor_gets_fewer_environments_for_a_very_long_observation(observation, overrides, envs):
    what, spaces = "general-ppo", EnvSpaces(observation, Discrete(2))
    layers = document_layers(read_document(what), what, {"env.id": "any", **overrides})
    planner = Planner(layers, what, lambda _: spaces)
    planner.fit_recipe(load_config(what, {"env.id": "any"}), what)
    assert (planner.draft.actors.envs_per_actor, planner.draft.algo.batch_steps) == (envs, 1024)
