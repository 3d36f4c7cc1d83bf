"""Minari data sets, as `pronk record` and Minari's own storage write them."""

import json
from dataclasses import replace

import fsspec
import gymnasium
import minari
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Sequence, Text, Tuple
from gymnasium.vector.utils import batch_space, iterate

from pronk.acting.evaluation import Rules
from pronk.analysis.recording import record
from pronk.config.env import EnvConfig
from pronk.datasets.reading import read_dataset
from pronk.errors import InputError
from tests.support.envs import Anything
from tests.support.pipeline import Pipeline, make_config, toy

OBSERVATION = Dict(
    z=Tuple([Discrete(3, start=2), Box(0, 255, (32, 32, 3), np.uint8)]),
    a=Dict(words=Text(5), flags=MultiBinary(2)),
)
ACTION = Dict(turn=Box(-2, 2, (2,)), gear=Discrete(3, start=1))
MADE = []


def nested():
    MADE.append(Anything(OBSERVATION, ACTION))
    return MADE[-1]


def entities():
    return Anything(Sequence(Discrete(2)), Discrete(2))


def steer(observation, info):
    return {"turn": np.float32([0.5, -2]), "gear": observation["z"][0] - 1}


def recorded(folder, env_id=f"{__name__}:nested", player=steer, episodes=12):
    record(EnvConfig(id=env_id), player, folder, Rules(episodes, seed=0))
    return folder


def assert_same_episodes(folder, dataset):
    """Compares what Pronk reads with what Minari does."""
    own = read_dataset(str(folder), None).episodes
    assert len(own) == dataset.total_episodes
    assert {x.is_terminated for x in own} == {True, False}
    for ours, theirs in zip(own, dataset, strict=True):
        assert ours.is_terminated == theirs.terminations[-1]
        np.testing.assert_array_equal(ours.observations["z/1"], theirs.observations["z"][1])
        np.testing.assert_array_equal(ours.actions["gear"], theirs.actions["gear"])
        np.testing.assert_allclose(ours.rewards, theirs.rewards, rtol=1e-6)
        assert (
            ours.observations["a/words"].view("U5")[:, 0].tolist()
            == theirs.observations["a"]["words"]
        )


def test_minari_loads_a_recording_with_all_that_the_environment_gave(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    folder = recorded(tmp_path / "nested-v0")
    dataset = minari.load_dataset("nested-v0")
    assert dataset.spec.total_steps == len(MADE[-1].taken)
    *_, last = dataset
    assert last.terminations[-1] != last.truncations[-1]
    given = MADE[-1].given[-len(last.rewards) - 1 :]
    assert last.observations["a"]["words"] == [x["a"]["words"] for x in given]
    np.testing.assert_array_equal(last.observations["z"][1], [x["z"][1] for x in given])
    assert all(map(ACTION.contains, iterate(batch_space(ACTION, len(last.rewards)), last.actions)))
    assert_same_episodes(folder, dataset)


@pytest.mark.filterwarnings("ignore:.*is (set to )?None")
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_what_minaris_collector_wrote_is_read(tmp_path, monkeypatch, data_format):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(nested(), data_format=data_format)
    for seed in range(12):
        observation, _ = env.reset(seed=seed)
        is_over = False
        while not is_over:
            observation, _, terminated, truncated, _ = env.step(steer(observation, {}))
            is_over = terminated or truncated
    assert_same_episodes(tmp_path / "theirs-v0", env.create_dataset("theirs-v0"))


def test_a_runs_policy_is_recorded_with_its_masks_and_read_from_a_url(tmp_path):
    policy = Pipeline(make_config(toy("Masked"))).saved_policy(tmp_path / "run")
    folder = recorded(tmp_path / "data", toy("Masked"), policy)
    fsspec.filesystem("memory").put(str(folder), "/logs", recursive=True)
    spaces, episodes = read_dataset("memory://logs", None)
    assert spaces.info_mask == 6
    assert {*episodes[0].observations["action_mask"][:-1].sum(axis=1)} == {2}


def test_a_recording_of_a_registered_environment_names_it(tmp_path):
    folder = recorded(tmp_path / "data", "CartPole-v1", lambda observation, info: 0)
    dataset = minari.MinariDataset(folder / "data")
    first, _ = dataset.recover_environment().reset(
        seed=next(dataset.storage.get_episode_metadata([0]))["seed"]
    )
    np.testing.assert_array_equal(first, dataset[0].observations[0])


def test_reading_runs_no_code_that_the_data_set_names(tmp_path, monkeypatch):
    folder = recorded(tmp_path / "data", "CartPole-v1", lambda observation, info: 0)
    made = []
    monkeypatch.setattr(gymnasium, "make", made.append)
    assert read_dataset(str(folder), None).episodes
    metadata = json.loads((folder / "data/metadata.json").read_text())
    del metadata["action_space"]
    (folder / "data/metadata.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="runs no code that it names"):
        read_dataset(str(folder), None)
    assert not made


def test_actions_in_other_units_are_refused(tmp_path):
    recorded(tmp_path / "logs", "Pendulum-v1", lambda *_: np.float32([0.5]), episodes=1)
    spaces = read_dataset(str(tmp_path / "logs"), None).spaces
    with pytest.raises(InputError, match="the environment's is a Box"):
        read_dataset(str(tmp_path / "logs"), replace(spaces, action=gymnasium.spaces.Box(-4, 4)))


def test_a_damaged_data_set_is_named(tmp_path):
    folder = recorded(tmp_path / "data")
    (folder / "data/main_data.hdf5").write_bytes(b"damaged")
    with pytest.raises(InputError, match="Minari can't read it"):
        read_dataset(str(folder), None)


@pytest.mark.parametrize(
    ("env_id", "action", "message"),
    [
        ("Pendulum-v1", np.float32([3]), "in step 0 of episode 0, action is not in Box"),
        (f"{__name__}:entities", 0, "Minari stores no Sequence"),
        ("ALE/Pong-v5", 0, "needs a single Gymnasium environment"),
    ],
)
def test_a_failed_recording_leaves_nothing(tmp_path, env_id, action, message):
    with pytest.raises(InputError, match=message):
        recorded(tmp_path / "data", env_id, lambda observation, info: action)
    assert not [*tmp_path.iterdir()]


def test_a_recording_replaces_no_data(tmp_path):
    folder = recorded(tmp_path / "data")
    with pytest.raises(InputError, match="already exists"):
        recorded(folder)
