import numpy as np
import pytest
import torch

import pronk
from pronk.evaluation import evaluate
from tests.support.pipeline import Pipeline, make_config, toy


def test_box_actions_are_learned_and_a_loaded_policy_keeps_its_filter_and_scaling(tmp_path):
    model = {"normalize_observations": True, "normalize_values": True}
    pipeline = Pipeline(make_config(toy("Aim"), 4, 32, model=model, algo={"lr": 3e-3})).train(200)
    policy = pipeline.saved_policy(tmp_path)
    cues = np.array([[-0.8], [0.0], [0.8]], np.float32)
    actions, _ = policy.predict(cues, deterministic=True)
    assert actions == pytest.approx(15 + 3 * cues, abs=0.7)
    with torch.no_grad():
        means, _ = pipeline.network.policy({"observation": torch.from_numpy(cues)}, {})
        values = pipeline.network.value({"observation": torch.from_numpy(cues)}, {})
    assert actions == pytest.approx(15 + 5 * means.numpy())
    assert policy.value(cues) == pytest.approx(values.numpy())


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "ALE/Pong-v5"])
def test_it_takes_one_observation_or_a_batch(tmp_path, env_id):
    policy = Pipeline(make_config(env_id, envs=1)).saved_policy(tmp_path)
    observation = policy.observation_space.sample()
    action, state = policy.predict(observation)
    assert policy.action_space.contains(action)
    assert state is None
    assert policy.predict([observation] * 3)[0].shape == (3, *policy.action_space.shape)
    assert policy.value(observation).shape == ()
    assert policy.value([observation] * 3).shape == (3,)
    with pytest.raises(pronk.InputError, match="observation is declared with shape"):
        policy.predict(np.zeros(7))


def test_a_folder_without_checkpoints_is_named(tmp_path):
    with pytest.raises(pronk.InputError, match=f"no checkpoint in {tmp_path}"):
        pronk.load_policy(tmp_path)


def test_evaluation_follows_its_seed(tmp_path):
    policy = Pipeline(make_config()).saved_policy(tmp_path)
    first, again, other = (evaluate(policy, 21, seed=s, deterministic=False) for s in (1, 1, 2))
    assert first["episodes"] == len(first["returns"]) == 21
    assert first["returns"] == again["returns"] != other["returns"]


def test_evaluation_is_not_swayed_by_the_episodes_that_end_first(tmp_path):
    policy = Pipeline(make_config(toy("ShortIsSweet"))).saved_policy(tmp_path)
    means = [evaluate(policy, 16, seed=s, deterministic=False)["return_mean"] for s in range(20)]
    assert np.mean(means) == pytest.approx(5, abs=1)  # The first 16 to end would give about 9.


def test_evaluation_echoes_the_atari_settings(tmp_path):
    atari = {"frame_size": 42, "sticky_actions": 0.25, "max_frames": 200}
    policy = Pipeline(make_config("ALE/Pong-v5", envs=1, env={"atari": atari})).saved_policy(
        tmp_path
    )
    report = evaluate(policy, 2, seed=0, deterministic=True)
    expected = {"noop_max": 30, "frame_skip": 4, "full_action_space": False, **atari}
    assert report["env"]["atari"].items() >= expected.items()
    assert report["episode_length_mean"] == 50
