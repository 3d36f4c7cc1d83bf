"""Trains each example from its run.yaml, and evaluates the result."""

import json
from pathlib import Path

import pytest

from tests.support.processes import pronk

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "key", "least"),
    [
        ("own-environment", "info_success", 0.9),
        ("curriculum", "episode_length_mean", 13),
        ("own-algorithm", "return_mean", 80),
        ("own-network", "return_mean", 80),
        ("own-connector", "return_mean", -1050),
    ],
)
def test_it_learns_and_its_policy_plays(tmp_path, name, key, least):
    # With one actor, which chunks make a batch doesn't depend on timing.
    arguments = "run.yaml", "actors.count=1", "--run-dir", tmp_path
    trained = pronk("train", *arguments, cwd=EXAMPLES / name)
    assert "Reached stop.return_mean" in trained.stdout, trained.stderr
    played = pronk("eval", tmp_path, "--episodes=30", "--json", cwd=EXAMPLES / name)
    assert json.loads(played.stdout)[key] > least
