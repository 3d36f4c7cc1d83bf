"""Parts of the observation that only the critic sees."""

import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from pronk.config.migrations import migrate
from pronk.config.model import ModelConfig
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError
from pronk.models.sizes import critic_parts
from tests.support.pipeline import Pipeline, evaluate, make_config

LUCK = "tests.support.structured:Luck"
NUMBER = Box(0, 1)
SAC = {"algo.name": "sac", "algo.replay_start_steps": 64, "env.kwargs.is_box": True}
SCALED = {"model.normalize_observations": True, "connectors.batch": ["scale_rewards"]}


def found(space, given):
    return critic_parts(ModelConfig(critic_parts=given), EnvSpaces(space, Discrete(2)).parts())


def test_a_part_named_critic_is_the_critics_unless_that_is_all_or_the_settings_differ():
    space = Dict(critic=Dict(a=NUMBER, b=NUMBER), critical=NUMBER, policy=NUMBER)
    assert found(space, None) == ["critic/a", "critic/b"]
    assert found(space, ["policy", "critic/b"]) == ["critic/b", "policy"]
    assert found(space, []) == []
    assert found(Dict(critic=NUMBER), None) == []


@pytest.mark.parametrize(
    ("given", "message"), [("mas", "no part 'mas'; did you mean 'mass'"), (["x", "mass"], "leaves")]
)
def test_parts_that_can_not_be_the_critics_are_named(given, message):
    with pytest.raises(InputError, match=message):
        found(Dict(x=NUMBER, mass=NUMBER), given)


def test_an_earlier_releases_policy_goes_on_reading_its_part_named_critic():
    assert migrate({"env": {"id": "any"}, "model": {}}, 2)["model"]["critic_parts"] == []


@pytest.mark.parametrize("algorithm", [{"algo.name": "ppo", "algo.minibatch_steps": 64}, SAC])
def test_the_critic_explains_a_return_by_its_own_part(algorithm):
    config = make_config(LUCK, 4, 32, **{"algo.lr": 3e-3}, **algorithm, **SCALED)
    assert Pipeline(config).train(25).stats.updates[-1]["explained_variance"] > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {},
        SAC,
        {"model.core": "gru", "model.shared": False},
        {"connectors.observations": ["frame_stack"]},
        {
            "connectors.observations": ["frame_stack"],
            "model.encoder": "tests.support.structured:Joined",
        },
    ],
)
def test_a_saved_or_exported_policy_neither_takes_nor_depends_on_the_part(settings, tmp_path):
    named = {"env.kwargs.name": "luck", "model.critic_parts": ["luck"]}
    policy = Pipeline(make_config(LUCK, **named, **settings)).train(3).saved_policy(tmp_path)
    seen = {"policy": np.float32([1])}
    action, _ = policy.predict(seen, deterministic=True)
    assert policy.predict({**seen, "luck": [np.nan]}, deterministic=True)[0] == action
    assert evaluate(policy, 3, seed=0, deterministic=False)["episodes"] == 3
    with pytest.raises(InputError, match="critic reads 'luck'"):
        policy.value(seen)

    policy.export(tmp_path / "policy.onnx")
    model = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    names = [x.name for x in (*model.get_inputs(), *model.get_outputs())]
    assert "observation.policy" in names
    assert not [name for name in names if "luck" in name or name == "value"]


def test_an_algorithm_that_acts_by_its_values_refuses_them():
    with pytest.raises(InputError, match="dqn acts by its values"):
        Pipeline(make_config(LUCK, **{"algo.name": "dqn"}))
