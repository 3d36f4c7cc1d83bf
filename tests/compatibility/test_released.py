"""What a release has written or named still works."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import pronk
from pronk.config.checking import validate_config
from pronk.config.loading import load_config
from pronk.config.migrations import migrate
from pronk.config.resuming import check_resumable
from pronk.errors import InputError
from pronk.runs.directory import RunDirectory
from pronk_learner.training.trainer import Trainer
from tests.compatibility.names import RELEASED, present_names
from tests.compatibility.record import behaviour
from tests.support.pipeline import CPU, Pipeline
from tests.support.recipes import resolved, saved_run

HERE = Path(__file__).parent
FORMATS = ["format-1"]
RECORDED = sorted(path.with_suffix("") for path in HERE.glob("runs/*/*.json"))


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


def test_a_released_pong_run_resumes_by_its_command_with_the_network_that_it_had(tmp_path):
    today = load_config("pong-cpu")
    saved = today.model_dump(mode="json")
    del saved["model"]["frame_limit"], saved["model"]["detect_layouts"]
    del saved["env"]["use_action_masks"], saved["algo"]["average_updates"]
    released = validate_config(migrate(saved, 1))
    run_dir = saved_run(tmp_path / "run", released)
    resumed = resolved("pong-cpu", {}, run_dir).config
    check_resumable(released, resumed)
    assert (today.model.frame_limit, resumed.model.frame_limit) == (0.5, None)
    assert (today.algo.average_updates, resumed.algo.average_updates) == (50, 1)


@pytest.mark.parametrize(
    ("key", "value"), [("model.frame_limit", 0.5), ("model.detect_layouts", True)]
)
def test_a_setting_that_a_format_1_run_cannot_take_is_refused_by_name(tmp_path, key, value):
    run = shutil.copytree(HERE / "format-1", tmp_path / "run")
    with pytest.raises(InputError, match=f"{key} is .* in this run and can't become"):
        pronk.train(run, {key: value, "stop.steps": 10**6}, quiet=True)


@pytest.mark.parametrize("line", ["import pronk.algorithms.terms", "from pronk import ranks"])
def test_a_runs_code_that_imports_a_deleted_path_is_named(tmp_path, monkeypatch, line):
    path = line.split()[-1]
    module = f"uses_{path.replace('.', '_')}"
    (tmp_path / f"{module}.py").write_text(line)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=f"'{module}' imports .*{path}.*CHANGELOG.md"):
        resolved("cartpole", {"algo.name": f"{module}:Awr"})
    assert path in (HERE.parents[1] / "CHANGELOG.md").read_text()


@pytest.fixture
def users_code(monkeypatch):
    """The examples have modules of the same names, which must not stand in for these."""
    monkeypatch.chdir(HERE / "code")
    monkeypatch.syspath_prepend(HERE / "code")
    names = [path.stem for path in (HERE / "code").glob("*.py")]
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize("run", RECORDED, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_each_recorded_run_acts_as_it_did_and_trains_on_from_all_its_state(run, users_code):
    wanted = json.loads(run.with_suffix(".json").read_text())
    space = pronk.load_policy(run).observation_space
    found = behaviour(run, space.from_jsonable(wanted["observations"]))
    for key in ("actions", "values"):
        np.testing.assert_allclose(found[key], wanted[key], rtol=1e-4, atol=1e-4)

    saved = RunDirectory(run).checkpoints.load()
    pipeline = Pipeline(saved.config)
    pipeline.trainer = trainer = Trainer(saved.config, saved.spaces, CPU, saved)
    state = trainer.training_state()
    assert len(saved.training) > 10
    for name, array in saved.training.items():
        np.testing.assert_array_equal(state[name], array)
    assert pipeline.train(2).stats.updates


@pytest.mark.slow
@pytest.mark.parametrize("name", ["own-hooks", "own-modules"])
def test_a_released_run_with_a_users_code_resumes_in_the_services(name, tmp_path, users_code):
    run = shutil.copytree(HERE / "runs/format-1" / name, tmp_path / name)
    before = RunDirectory(run).result()["updates"]
    assert pronk.train(run, {"stop.steps": 1500}, quiet=True)["updates"] > before


@pytest.mark.parametrize("what", ["CartPole-v1", "cartpole-a3c"])
def test_a_format_1_run_resumed_by_its_command_keeps_its_environment(what):
    run = HERE / "runs/format-1/a3c"
    assert resolved(what, {}, run).config.env == RunDirectory(run).config().env


def test_a_format_2_run_keeps_its_shared_policies_and_its_unordered_sequences():
    run = RunDirectory(HERE / "runs/format-2/sac")
    for config in run.config(), run.checkpoints.load().config:
        assert (config.env.policy_per_role, config.model.ordered_sequences) == (False, False)
        assert config.algo.save_replay is None
    today = load_config("general-sac", {"env.id": "any", "algo.save_replay": False})
    assert validate_config(migrate(today.model_dump(mode="json"))) == today
