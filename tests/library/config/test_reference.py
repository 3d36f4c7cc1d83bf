"""The configuration reference shows the values that `pronk config` prints."""

import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

from pronk.config.algorithms import BUILT_IN, DEFAULT
from pronk.config.checking import settings_by_key
from pronk.config.loading import load_config, parse_config
from pronk.config.recipes import IMPALA_RECIPES, TRIAL_RECIPES
from pronk.config.yaml_text import parse_yaml

PAGE = (Path(__file__).parents[3] / "docs/reference/configuration.md").read_text()
SECTIONS = dict(re.findall(r"(?ms)^##+ ([^\n]+)\n(.*?)(?=^#|\Z)", PAGE))
ENVIRONMENTS = {
    "discrete": "CartPole-v1",
    "continuous": "MountainCarContinuous-v0",
    "pixels": "tests.library.config.test_reference:Camera",
    "atari": "ALE/Breakout-v5",
}


class Camera(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (64, 64, 3), "uint8")
    action_space = gymnasium.spaces.Discrete(2)


def defaults_in(text):
    pairs = re.findall(r"(?m)(?:^\| |[:,] )`([\w.]+)=([^`]+)`", text)
    return {key: parse_yaml(value, key) for key, value in pairs}


def documented(column, algorithm=DEFAULT):
    """Returns every value that a reader of the page would expect."""
    tables = [text for name, text in SECTIONS.items() if name not in BUILT_IN]
    values = defaults_in("".join(x for x in tables if "| setting and default |" in x))
    table = SECTIONS["Recipes"][SECTIONS["Recipes"].index("| setting | discrete") :]
    lines = [line for line in table.splitlines() if line.startswith("| ")]
    head, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)
    for key, *cells in rows:
        is_reset = algorithm != DEFAULT and key.startswith("algo.")
        cell = cells[head[1:].index("no preset" if is_reset else column)]
        values[key] = parse_yaml(cell, key)
    own = SECTIONS.get(algorithm, "")
    for key in re.findall(r"`(.+?)`", "".join(re.findall(r"Not available: .*", own))):
        del values[key]
    return {**values, **defaults_in(own), "algo.name": algorithm}


@pytest.mark.parametrize("recipe", IMPALA_RECIPES)
def test_the_page_shows_what_an_environment_id_gets(recipe):
    env_id = ENVIRONMENTS[recipe]
    command = [Path(sys.executable).with_name("pronk"), "config", env_id, "algo.name=impala"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    spec = gymnasium.registry.get(env_id)
    goal = spec.reward_threshold if spec and recipe != "atari" else None
    stop = {"stop.return_mean": goal, "stop.plateau_steps": None if recipe == "atari" else 10**6}
    expected = {**documented(recipe), "env.id": env_id, **stop}
    assert settings_by_key(parse_config(printed, "printed")) == expected


@pytest.mark.parametrize("recipe", TRIAL_RECIPES)
def test_the_page_shows_the_recipes_that_a_trial_chooses(recipe):
    (row,) = re.findall(rf"(?m)^\| `{recipe}` (\| `[\w.]+=.*)", SECTIONS["Recipes"])
    expected = documented("no preset", recipe.partition("-")[2]) | defaults_in(row)
    expected |= {"env.id": "Any-v0", "stop.return_mean": None}
    assert settings_by_key(load_config(recipe, {"env.id": "Any-v0"})) == expected


@pytest.mark.parametrize("algorithm", BUILT_IN)
@pytest.mark.parametrize("column", [*IMPALA_RECIPES, "no preset"])
def test_the_page_shows_what_each_algorithm_gets(column, algorithm):
    given = {"env.id": "Any-v0", "algo.name": algorithm}
    config = (
        load_config(column, given) if column in IMPALA_RECIPES else parse_config("", "empty", given)
    )
    expected = {**documented(column, algorithm), **given, "stop.return_mean": None}
    assert settings_by_key(config) == expected
