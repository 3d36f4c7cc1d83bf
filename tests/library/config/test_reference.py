"""The configuration reference shows the defaults that a config really has, and every recipe."""

import re
from pathlib import Path

import pytest

from pronk.config.algorithms import BUILT_IN
from pronk.config.checking import settings_by_key
from pronk.config.loading import parse_config
from pronk.config.yaml_text import parse_yaml
from pronk.recipes.rules import RECIPES

PAGE = (Path(__file__).parents[3] / "docs/reference/configuration.md").read_text()
SECTIONS = dict(re.findall(r"(?ms)^##+ ([^\n]+)\n(.*?)(?=^#|\Z)", PAGE))


def defaults_in(text):
    pairs = re.findall(r"(?m)(?:^\| |[:,] )`([\w.]+)=([^`]+)`", text)
    return {key: parse_yaml(value, key) for key, value in pairs}


def documented(algorithm):
    """Returns every value that a reader of the page would expect."""
    if algorithm not in SECTIONS:
        tables = [text for name, text in SECTIONS.items() if name not in BUILT_IN]
        return defaults_in("".join(x for x in tables if "| setting and default |" in x))
    first_line = SECTIONS[algorithm].strip().partition("\n")[0]
    base, *lacking = re.findall(r"`(.+?)`", first_line)
    inherited = {key: value for key, value in documented(base).items() if key not in lacking}
    return inherited | defaults_in(SECTIONS[algorithm])


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_the_page_shows_what_each_algorithm_gets(algorithm):
    given = {"env.id": "Any-v0", "algo.name": algorithm}
    if algorithm == "bc":
        given |= {"dataset.path": "logs", "evaluation.every_seconds": 1}
    assert settings_by_key(parse_config("", "empty", given)) == documented(algorithm) | given


def test_the_page_lists_the_recipes_in_the_order_of_the_rules():
    cells = re.findall(r"(?m)^\| (`.*?) \|", SECTIONS["Recipes"])
    listed = re.findall(r"`(.+?)`", "".join(cells))
    assert sorted(listed) == sorted(RECIPES)
    assert listed[11:] == list(RECIPES[11:])
