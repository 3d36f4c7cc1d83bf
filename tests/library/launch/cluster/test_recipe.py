"""The program that chooses a recipe in the learner's pod."""

import json
import shutil
import subprocess
import sys

import pytest

from pronk.config.loading import format_config, parse_config
from pronk.runs.resolving import resolve_for_learner
from tests.support.processes import pronk
from tests.support.recipes import resolved

ACROBOT = {"env": {"id": "Acrobot-v1"}, "stop": {"steps": 1e6}}


def chosen(folder, config, actors, *flags):
    (folder / "config.yaml").write_text(json.dumps(config))
    if actors:
        (folder / "actors").write_text(str(actors))
    program = sys.executable, "-m", "pronk.launch.pod.recipe"
    subprocess.run(
        [*program, folder, folder / "out.yaml", f"--run-dir={folder}/run", *flags], check=True
    )
    return resolve_for_learner(str(folder / "out.yaml"), {}, f"{folder}/run").config


@pytest.mark.parametrize("actors", [None, 2, 32])
def test_a_bare_id_gets_the_laptops_recipe_for_any_number_of_actors(tmp_path, actors):
    here = pronk("config", "Acrobot-v1", "stop.steps=1e6", f"actors.count={actors or 2}").stdout
    config = chosen(tmp_path, ACROBOT, actors)
    assert config == parse_config(here, "here", {"actors.count": None})
    assert (config.algo.name, config.stop.return_mean) == ("ppo", -100)


def test_a_run_that_was_begun_from_a_bare_id_as_a_file_goes_on_so(tmp_path):
    shutil.copytree("tests/compatibility/runs/format-1/ppo-gtrxl", tmp_path / "run")
    as_file = parse_config(json.dumps(ACROBOT), "file")
    (tmp_path / "run/config.yaml").write_text(format_config(as_file))
    config = chosen(tmp_path, ACROBOT, 2)
    assert (config.algo, config.model) == (as_file.algo, as_file.model)


@pytest.mark.parametrize(("flags", "algorithm"), [([], "dqn"), (["--has-gpu"], "ppo")])
def test_the_recipe_for_images_suits_the_learners_device(tmp_path, flags, algorithm):
    config = {"env": {"id": "ALE/Pong-v5"}}
    assert chosen(tmp_path, config, 2, *flags).algo.name == algorithm


@pytest.mark.parametrize("document", [{"preset": "atari-ppo"}, {"env": {"id": "ALE/Pong-v5"}}])
def test_a_gpu_and_its_pods_get_the_sizes_that_they_would_on_one_machine(tmp_path, document):
    algo = chosen(tmp_path, document, 56, "--has-gpu").algo
    assert algo.batch_steps == 2048
    assert algo == resolved("ALE/Pong-v5", gpu=True, cpus=64).config.algo
    printed = pronk("config", "atari-ppo", "learner.device=cuda", "actors.count=56").stdout
    assert algo == parse_config(printed, "printed").algo
