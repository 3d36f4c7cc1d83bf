"""What a release has written or named still works."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pronk
from pronk.runs.directory import RunDirectory
from tests.compatibility.names import RELEASED, present_names

HERE = Path(__file__).parent
FORMATS = ["format-1"]


def test_no_released_name_has_gone():
    released = set(RELEASED.read_text().splitlines())
    assert len(released) > 300
    assert released - present_names() == set()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("checkpoint", ["newest", "best"])
def test_a_released_run_gives_the_same_actions(name, checkpoint):
    record = json.loads((HERE / f"{name}.json").read_text())
    policy, state, wanted = pronk.load_policy(HERE / name, checkpoint), None, record[checkpoint]
    assert policy.checkpoint == wanted["checkpoint"]
    for t, observation in enumerate(np.array(record["observations"], np.float32)):
        assert policy.value(observation, state) == pytest.approx(wanted["values"][t], rel=1e-4)
        action, state = policy.predict(observation, state, deterministic=True)
        assert action == pytest.approx(wanted["actions"][t], abs=1e-4)


@pytest.mark.parametrize("name", FORMATS)
def test_a_released_run_resumes_whole(name, tmp_path):
    run = RunDirectory(shutil.copytree(HERE / name, tmp_path / name))
    before, lines = run.checkpoints.load(), run.lasting_metrics()
    steps = before.progress.env_steps + 1000
    assert pronk.train(str(run), {"stop.steps": steps}, quiet=True)["env_steps"] >= steps
    after = run.checkpoints.load()
    assert after.progress.updates > before.progress.updates
    assert after.progress.lineage == {1: (before.progress.env_steps, before.progress.updates)}
    assert run.lasting_metrics()[: len(lines)] == lines
