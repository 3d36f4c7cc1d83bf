import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from torch.testing import assert_close

from pronk.acting.step import PolicyStep
from pronk.connectors.outputs import model_spaces
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError
from tests.support.pipeline import Pipeline, make_config, pipeline_on, toy

HERE = "tests.library.connectors.test_observations"


def seen(space, observation, *connectors):
    config = make_config(connectors={"observations": connectors}, model={"encoder": "mlp"})
    step = PolicyStep(config, EnvSpaces(space, Discrete(2)))
    inputs, _ = step.see_arrays({"observation": observation[None]}, np.ones(1, bool), None, {})
    assert step.spaces.observations["observation"].contains(inputs["observation"][0].numpy())
    return inputs["observation"][0]


@pytest.mark.parametrize("channels", [0, 2])
def test_images_are_greyed_and_resized_whichever_way_round(channels):
    colours = np.uint8([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [10, 10, 10]]])
    image = np.moveaxis(colours.repeat(20, 0).repeat(20, 1), 2, channels)
    space = Box(0, 255, image.shape, np.uint8)
    small = seen(space, image, "grayscale", {"name": "resize", "size": [2, 4]})
    assert small.squeeze(channels).tolist() == [[76, 76, 150, 150], [29, 29, 10, 10]]
    assert seen(space, image, {"name": "resize", "size": 1}).flatten().tolist() == [66, 66, 66]


@pytest.mark.parametrize(
    "frame",
    [
        Box(1, 255, (24, 24, 3), np.uint8),
        Box(1, 255, (2, 24, 24), np.uint8),
        Box(1, 2, (3,)),
        Box(1, 9, (2,), np.uint16),
        Box(1, 9, (), np.uint64),
        Box(0, 1, (2,), np.bool_),
    ],
    ids=str,
)
def test_a_stack_has_its_episodes_last_frames_and_travels_one_frame_at_a_time(frame):
    connectors = {"observations": [{"name": "frame_stack", "frames": 3}]}
    model = {"normalize_observations": True}
    pipeline, envs = pipeline_on(frame, Discrete(2), connectors=connectors, model=model)
    batches = [pipeline.next_batch() for _ in range(4)]
    stacks = torch.cat([batch.observations["observation"][:-1, 0] for batch in batches])
    starts = [True, *torch.cat([batch.reset[:, 0] for batch in batches]).tolist()]
    assert 1 < sum(starts) < 20
    for stack, given, start in zip(stacks, envs[0].given, starts, strict=False):
        if start:
            recent = [np.zeros_like(given)] * 3
        recent = [*recent[1:], given]
        np.testing.assert_array_equal(stack, recent)
    assert pipeline.next_message().observations["observation"].shape == [6 + 3, 3, *frame.shape]
    batch = pipeline.train(2).next_batch()
    assert_close(pipeline.network.unroll(batch).policy.log_prob(batch.actions), batch.log_probs)


def test_choices_are_stacked_as_one_hots():
    stack = seen(Discrete(3, start=5), np.array(6), {"name": "frame_stack", "frames": 2})
    assert stack.tolist() == [[0, 0, 0], [0, 1, 0]]


def test_frames_that_are_several_steps_apart_reach_the_learner_and_a_saved_policy(tmp_path):
    frame = Box(0, 255, (24, 24, 3), np.uint8)
    connectors = {"observations": [{"name": "frame_stack", "frames": 2, "every": 3}]}
    pipeline, envs = pipeline_on(frame, Discrete(2), connectors=connectors)
    assert model_spaces(pipeline.config.connectors, pipeline.envs.spaces) == pipeline.spaces
    policy = pipeline.saved_policy(tmp_path)
    batches = [pipeline.next_batch() for _ in range(4)]
    stacks = torch.cat([batch.observations["observation"][:-1, 0] for batch in batches])
    starts = [True, *torch.cat([batch.reset[:, 0] for batch in batches]).tolist()]
    state = None
    for stack, given, start in zip(stacks, envs[0].given, starts, strict=False):
        if start:
            recent = [np.zeros_like(given)] * 4
        recent = [*recent[1:], given]
        np.testing.assert_array_equal(stack, recent[::3])
        wanted = pipeline.network.value({"observation": stack[None]}, {}).item()
        assert policy.value(given, state, start) == pytest.approx(wanted, abs=1e-4)
        _, state = policy.predict(given, state, start)
    assert stacks[:, 0].any()


def test_the_previous_action_and_reward_are_inputs_and_zero_at_a_start():
    action = Dict(aim=Box(5, 9, (2,)), move=MultiDiscrete([2, 3], start=[4, 4]))
    connectors = {"observations": ["previous_action", {"name": "previous_reward", "limit": 1}]}
    pipeline, _ = pipeline_on(Discrete(2), action, connectors=connectors)
    batches = [pipeline.next_batch() for _ in range(5)]
    for batch in batches:
        move, goes_on = batch.actions["move"], ~batch.reset
        hot = [torch.eye(n)[move[..., i]] for i, n in enumerate((2, 3))]
        expected = torch.cat([batch.actions["aim"], *hot], -1) * goes_on[..., None]
        assert_close(batch.observations["previous_action"][1:], expected)
        assert_close(
            batch.observations["previous_reward"][1:], batch.rewards.clamp(-1, 1) * goes_on
        )
    assert not batches[0].observations["previous_action"][0].any()
    assert any(batch.truncated.any() for batch in batches)


@pytest.mark.parametrize("core", ["none", "lstm", "gtrxl"])
def test_a_loaded_policy_takes_raw_observations_and_acts_as_the_actor_did(tmp_path, core):
    connectors = ["grayscale", {"name": "resize", "size": 6}, "frame_stack"]
    connectors += ["previous_action", "previous_reward"]
    settings = {"model": {"core": core, "normalize_observations": True}, "algo": {"lr": 1e-2}}
    image = Box(0, 255, (30, 30, 3), np.uint8)
    trained, _ = pipeline_on(
        image, Box(5, 9, (2,)), connectors={"observations": connectors}, **settings
    )
    policy = trained.train(3).saved_policy(tmp_path)
    pipeline, envs = pipeline_on(
        image, Box(5, 9, (2,)), connectors={"observations": connectors}, **settings
    )
    pipeline.network.load_state_dict(trained.trainer.weights())
    pipeline.network.noise = lambda places, _: torch.zeros(*places.shape, 2)

    batch, state, start, reward, actions = pipeline.next_batch(), None, None, None, []
    for t in range(6):
        raw = np.stack([env.given[t] for env in envs])
        action, state = policy.predict(raw, state, start, deterministic=True, reward=reward)
        start, reward = batch.reset[t].numpy(), batch.rewards[t].numpy()
        actions.append(action)
    assert batch.reset[:-1].any()
    assert np.std(actions) > 0.01
    for i, env in enumerate(envs):
        np.testing.assert_allclose(np.array(actions)[batch.valid[:, i], i], env.taken, rtol=1e-5)
    with pytest.raises(InputError, match="pass it as `reward=`"):
        policy.predict(raw, state)
    with pytest.raises(InputError, match="needs the state"):
        policy.predict(raw, None, False)


class LegalMoves:
    """Allows only the action after the previous one."""

    def __init__(self, spaces):
        self.outputs = {"action_mask": MultiBinary((1, 3))}

    def __call__(self, observations, context):
        return {"action_mask": torch.eye(3)[(context.action["action"] + 1) % 3, None]}


def test_a_connector_can_make_the_mask_from_the_previous_action():
    connectors = {"observations": [f"{HERE}:LegalMoves"]}
    pipeline, _ = pipeline_on(Discrete(2), Discrete(3), connectors=connectors)
    batch = pipeline.train(1).next_batch()
    actions = batch.actions["action"]
    assert torch.equal(actions[1:], (actions[:-1] * ~batch.reset[:-1] + 1) % 3)


class Wrong:
    def __init__(self, spaces):
        self.outputs = {"extra": Box(0, 1, (2,))}

    def __call__(self, observations, context):
        return {"extra": observations["observation"]}


@pytest.mark.parametrize(
    ("connector", "message"),
    [
        ("frame_stak", r"observations\[0\] should be .* did you mean 'frame_stack'"),
        ({"name": "frame_stack", "frame": 2}, "unknown setting 'frame'; did you mean 'frames'"),
        (
            {"name": "frame_stack", "frames": 0},
            "frames should be greater than or equal to 1, not 0",
        ),
        ({"name": "frame_stack", "parts": ["observaton"]}, "did you mean 'observation'"),
        ("resize", "resize: the observations have no part that is one image"),
        (f"{HERE}:Wrog", "did you mean '.*:Wrong'"),
        (f"{HERE}:Wrong", r"extra has shape \[4, 1\]"),
        ("builtins:str", "should have `outputs`"),
    ],
)
def test_a_bad_connector_is_explained(connector, message):
    with pytest.raises(InputError, match=message):
        Pipeline(make_config(toy("Counter"), connectors={"observations": [connector]}))
