"""Exported policies, run as docs/how-to/policies.md says, are compared with `load_policy`."""

import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space

from pronk import InputError
from pronk.export.writing import export
from tests.support.pipeline import Pipeline, make_config, pipeline_on

pytestmark = pytest.mark.slow

TYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(uint8)": np.uint8}
NORMALISED = {"normalize_observations": True, "normalize_values": True}
FAST = {"lr": 1e-2}


def by_name(side, value):
    if isinstance(value, tuple):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {side: value}
    return {f"{side}.{key}": x for key, x in value.items()}


def play_both(pipeline, folder, count=7):
    """Returns the names of the model's inputs."""
    policy = pipeline.train(4).saved_policy(folder)
    export(policy, folder / "policy.onnx")
    model = onnxruntime.InferenceSession(folder / "policy.onnx")
    inputs, outputs = model.get_inputs(), [x.name for x in model.get_outputs()]
    assert {x.shape[0] for x in inputs} == {"batch"}
    feed = {
        x.name: np.zeros((count, *x.shape[1:]), TYPES[x.type])
        for x in inputs
        if x.name.startswith("state.")
    }
    random, state = np.random.default_rng(0), None
    source = batch_space(policy.observation_space, count)
    source.seed(0)
    for t in range(25):
        observation, start = source.sample(), random.random(count) < (0.15 if t else 1)
        reward = random.normal(size=count).astype(np.float32)
        feed |= {**by_name("observation", observation), "episode_start": start, "reward": reward}
        if "observation.action_mask" in feed:
            observation["action_mask"][:, t % 4] = 1
            feed["action_mask"] = observation["action_mask"].astype(bool)
        found = model.run(None, {x.name: feed[x.name] for x in inputs})
        found = dict(zip(outputs, found, strict=True))
        value = policy.value(observation, state, start, reward=reward)
        action, state = policy.predict(observation, state, start, True, reward=reward)
        for name, wanted in {**by_name("action", action), "value": value}.items():
            np.testing.assert_allclose(found[name], wanted, atol=1e-4, rtol=1e-4, strict=True)
        feed |= {name.removeprefix("next_"): x for name, x in found.items() if "state." in name}
    return [x.name for x in inputs]


@pytest.mark.parametrize("core", ["none", "lstm", "gru", "gtrxl"])
def test_each_core_with_normalisation_and_scaled_actions(tmp_path, core):
    model = {**NORMALISED, "core": core, "core_size": 16, "shared": core != "gru"}
    pipeline, _ = pipeline_on(Box(5, 50, (3,)), Box(10, 20, (2,)), model=model, algo=FAST)
    assert (play_both(pipeline, tmp_path) == ["observation"]) == (core == "none")


def test_dict_observations_with_a_mask_and_an_lstm(tmp_path):
    class Mask(MultiBinary):
        def sample(self):
            return super().sample() | (np.arange(4) == self.np_random.integers(4)).astype(np.int8)

    camera = Box(0, 255, (24, 24, 3), np.uint8)
    seen = Dict(camera=camera, joints=Box(-1, 1, (2,)), mode=Discrete(3), action_mask=Mask(4))
    connectors = {"observations": ["previous_action", "previous_reward"]}
    model = {**NORMALISED, "core": "lstm", "core_size": 16}
    pipeline, _ = pipeline_on(seen, Discrete(4, start=2), model=model, connectors=connectors)
    assert set(play_both(pipeline, tmp_path)) == {
        *("observation.camera", "observation.joints", "observation.mode", "action_mask"),
        *("episode_start", "reward", "state.core.hidden", "state.core.cell", "state.action.action"),
    }


def test_image_connectors_and_mixed_actions(tmp_path):
    steps = ["grayscale", {"name": "resize", "size": 24}, "frame_stack", "previous_action"]
    actions = Tuple([MultiDiscrete([2, 3]), Box(-2, 2, ()), MultiBinary(2)])
    camera = Box(0, 255, (50, 40, 3), np.uint8)
    pipeline, _ = pipeline_on(camera, actions, connectors={"observations": steps})
    assert "state.connector_2.observation" in play_both(pipeline, tmp_path, count=1)


def test_sac_with_its_squashed_actions_and_its_critics_value(tmp_path):
    algo = {"name": "sac", "replay_start_steps": 1, "replay_ratio": 4, **FAST}
    config = make_config("Pendulum-v1", algo=algo, model=NORMALISED)
    assert play_both(Pipeline(config), tmp_path) == ["observation"]


def test_dqn_on_atari(tmp_path):
    config = make_config("ALE/Pong-v5", envs=1, algo={"name": "dqn"})
    assert play_both(Pipeline(config), tmp_path) == ["observation"]


def test_a_users_modules_are_exported_if_they_can_be_traced(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend("examples/own-network")
    model = {"encoder": "networks:ResidualEncoder", "core": "networks:Differences"}
    pipeline, _ = pipeline_on(Box(-1, 1, (3,)), Discrete(3), model=model, algo=FAST)
    assert "state.core.previous" in play_both(pipeline, tmp_path)


@pytest.mark.parametrize("name", ["ThroughNumpy", "CountsCalls"])
def test_what_cannot_be_traced_is_refused_by_name(tmp_path, name):
    connectors = {"observations": [f"tests.support.connectors:{name}"]}
    policy = Pipeline(make_config(connectors=connectors)).saved_policy(tmp_path / "run")
    (path := tmp_path / "policy.onnx").write_text("earlier")
    with pytest.raises(InputError, match=rf"can't export \S+{name} \(connectors.observations\)"):
        export(policy, path)
    assert path.read_text() == "earlier"


def test_the_model_says_which_observations_were_not_finite(tmp_path):
    export(Pipeline(make_config()).saved_policy(tmp_path), tmp_path / "policy.onnx")
    observations = np.zeros((3, 4), np.float32)
    observations[1, 2], observations[2, 0] = np.nan, -np.inf
    model = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert model.run(["is_valid"], {"observation": observations})[0].tolist() == [
        True,
        False,
        False,
    ]
