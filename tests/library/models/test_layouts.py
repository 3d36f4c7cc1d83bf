"""Text, sets of entities, grids of codes and stacked colour frames."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Sequence, Space, Text, Tuple

import pronk
from pronk.config.migrations import migrate
from pronk.data.layouts import layout_of
from pronk.data.nesting import ObservationReader
from pronk.data.spaces import EnvSpaces, without_parts
from pronk.errors import InputError
from pronk.models.encodings import TextFeatures
from pronk.wire.spaces import decode_spaces, encode_spaces
from tests.support.pipeline import Pipeline, make_config

BROUGHT = "tests.support.brought:"
MODEL = {"shared": False, "normalize_observations": True}


def exported_actions(policy, path, observations):
    policy.export(path)
    reader = ObservationReader(policy.step.spaces.env)
    parts = reader.zeros(len(observations))
    for row, observation in enumerate(observations):
        reader.write(parts, row, observation, {})
    feed = {
        name if name == "observation" else f"observation.{name}": x for name, x in parts.items()
    }
    return onnxruntime.InferenceSession(path).run(["action"], feed)[0].tolist()


@pytest.mark.parametrize("name", ["Instruction", "Largest", "Tile"])
@pytest.mark.slow
def test_a_task_that_needs_its_observation_read_rightly_is_learned_and_exported(name, tmp_path):
    config = make_config(BROUGHT + name, steps=4, envs=32, model=MODEL, algo={"lr": 3e-3})
    pipeline = Pipeline(config).train(250)
    policy = pipeline.saved_policy(tmp_path)
    assert pronk.evaluate(tmp_path, episodes=200, deterministic=True).success_rate > 0.9
    env = pipeline.envs._envs[0]
    observations = [env.reset()[0] for _ in range(20)]
    wanted = [policy.predict(x, deterministic=True)[0] for x in observations]
    assert exported_actions(policy, tmp_path / "a.onnx", observations) == wanted
    batched = gymnasium.vector.utils.concatenate(
        space := env.observation_space,
        observations,
        gymnasium.vector.utils.create_empty_array(space, 20),
    )
    assert policy.predict(batched, deterministic=True)[0].tolist() == wanted


def test_an_ignored_part_never_reaches_the_policy(tmp_path):
    env = {"ignore_parts": ["words"]}
    pipeline = Pipeline(make_config(f"{BROUGHT}Instruction", env=env)).train(2)
    assert list(pipeline.spaces.observations) == ["noise"]
    assert pipeline.saved_policy(tmp_path).predict({"noise": [0, 1], "words": None})[0] in range(4)


@pytest.mark.parametrize("algo", [{}, {"name": "dqn", "replay_start_steps": 32}])
@pytest.mark.slow
def test_minigrid_trains_as_it_is_and_exports(algo, tmp_path):
    config = make_config(
        "MiniGrid-GoToDoor-5x5-v0", model=MODEL, algo=algo | {"minibatch_steps": 32}
    )
    pipeline = Pipeline(config).train(3)
    kinds = {name: layout.kind for name, layout in pipeline.network.inputs.layouts.items()}
    assert kinds == {"direction": "choices", "image": "codes", "mission": "text"}
    policy, env = pipeline.saved_policy(tmp_path), gymnasium.make(config.env.id)
    observations = [env.reset(seed=seed)[0] for seed in range(5)]
    wanted = [policy.predict(x, deterministic=True)[0] for x in observations]
    assert exported_actions(policy, tmp_path / "a.onnx", observations) == wanted


def read(space, observation, **options):
    reader = ObservationReader(EnvSpaces(space, Discrete(2), **options))
    reader.write(parts := reader.zeros(1), 0, observation, {})
    return parts["observation"]


def test_different_texts_have_different_features_whatever_their_padding():
    texts = (
        "",
        "ab",
        "ba",
        "a b",
        "red ball, blue key",
        "blue ball, red key",
        "左へ",
        "右へ",
        "1+2",
        "2+1",
    )
    short, long = (
        TextFeatures(256)(torch.tensor(np.concatenate([read(Text(n), x) for x in texts])))
        for n in (18, 40)
    )
    assert len(short.unique(dim=0)) == len(texts)
    assert short.equal(long)


@pytest.mark.parametrize("step", [1, -1])
def test_padding_counts_for_nothing_and_neither_need_the_order(tmp_path, step):
    model = MODEL | {"ordered_sequences": step == 1}
    pipeline = Pipeline(make_config(f"{BROUGHT}Largest", model=model)).train(3)
    policy = pipeline.saved_policy(tmp_path)
    roomy = pronk.load_policy(tmp_path, overrides={"env.max_entities": 200})
    entities = [{"kind": 1 + i % 4, "size": 7.0 * i} for i in range(9)]
    assert roomy.value(entities[::step]) == pytest.approx(policy.value(entities), abs=1e-6)
    assert policy.value(entities[1:]) != policy.value(entities)
    assert np.isfinite([policy.value(()), roomy.value(entities * 20)]).all()
    sizes = pipeline.network.inputs.parts[0].moments.mean[-1]
    assert 30 < sizes < 60  # With the padding, the mean would be near 2.


def test_stacked_and_tuple_sequences_read_alike():
    rows = np.float32([[1, 2], [3, 4]])
    wanted = [[[1, 1, 2], [1, 3, 4], [0, 0, 0]]]
    for stack, given in ((True, rows), (False, tuple(rows))):
        space = Sequence(Box(0, 9, (2,)), stack=stack)
        assert read(space, given, max_entities=3).tolist() == wanted
        spaces = EnvSpaces(Dict(a=space, b=Text(5)), Discrete(2), max_entities=3).parts()
        assert encode_spaces(decode_spaces(encode_spaces(spaces))) == encode_spaces(spaces)


@pytest.mark.parametrize(
    ("space", "given", "message"),
    [
        (Text(3), "four", "4 characters, and its space allows 3"),
        (Text(3), 7, "should be a string"),
        (Sequence(Discrete(3)), [0] * 65, "65 entities, and env.max_entities is 64"),
        (Sequence(Discrete(3)), [3], "holds 3"),
        (Sequence(Box(0, 1, (2,))), [[1, 2, 3]], r"shape \(2,\)"),
        (Sequence(Text(3)), [], "entity space is a Text"),
        (Dict(a=Space()), {}, "env.ignore_parts"),
    ],
)
def test_what_does_not_fit_is_named(space, given, message):
    with pytest.raises(InputError, match=message):
        read(space, given)


def test_parts_of_any_kind_can_be_left_out():
    space = Dict(a=Tuple([Space(), Discrete(2)]), b=Dict(c=Discrete(3)))
    kept = EnvSpaces(without_parts(space, ["a/0", "b"]), Discrete(2))
    assert list(kept.parts().observations) == ["a/1"]
    with pytest.raises(InputError, match="no part 'b/d'; did you mean 'b/c'"):
        without_parts(space, ["b/d"])


@pytest.mark.parametrize(
    ("box", "kind", "shape"),
    [
        (Box(0, 255, (7, 7, 3), np.uint8), "codes", (19, 7, 7)),
        (Box(0, 255, (4, 7, 7, 3), np.uint8), "codes", (76, 7, 7)),
        (Box(-1, 1, (6, 7), np.int8), "codes", (3, 6, 7)),
        (Box(0, 9, (30, 30), np.uint8), "codes", (10, 30, 30)),
        (Box(0, 1, (10, 10, 4), np.uint8), "numbers", (4, 10, 10)),
        (Box(0, 1000, (5, 6), np.int32), "numbers", (5, 6)),
        (Box(0, 255, (32, 32, 3), np.uint8), "numbers", (3, 32, 32)),
        (Box(0, 255, (64, 48, 3, 4), np.uint8), "numbers", (12, 64, 48)),
    ],
)
def test_layouts(box, kind, shape):
    layout = layout_of(EnvSpaces(box, Discrete(2)).parts(), "observation", detect=True)
    assert (layout.kind, layout.encoder_shape) == (kind, shape)


@pytest.mark.parametrize("shape", [[30, 40, 3], [3, 30, 40]])
def test_stacked_colour_frames_get_convolutions(shape, tmp_path):
    stack = {"name": "gymnasium.wrappers:FrameStackObservation", "stack_size": 4}
    env = {"kwargs": {"shape": shape}, "wrappers": [stack]}
    pipeline = Pipeline(make_config(f"{BROUGHT}Screen", env=env, model=MODEL)).train(2)
    first = next(x for x in pipeline.network.modules() if isinstance(x, torch.nn.Conv2d))
    assert first.in_channels == 12
    frames = torch.zeros(1, 4, *shape, dtype=torch.uint8)
    frames[0, 2].movedim(shape.index(3), 0)[1, 5, 7] = 255
    inputs = pipeline.network.inputs({"observation": frames})["observation"]
    assert (inputs > 0).nonzero().tolist() == [[0, 2 * 3 + 1, 5, 7]]
    policy, seen = pipeline.saved_policy(tmp_path), frames[0].numpy()
    wanted = policy.predict(seen, deterministic=True)[0]
    assert exported_actions(policy, tmp_path / "a.onnx", [seen]) == [wanted]


def test_a_config_saved_before_layouts_were_detected_keeps_its_network():
    saved = make_config().model_dump(mode="json")
    assert migrate(saved)["model"]["detect_layouts"]
    del saved["model"]["detect_layouts"], saved["env"]["use_action_masks"]
    assert not migrate(saved)["model"]["detect_layouts"]
    assert not migrate(saved)["env"]["use_action_masks"]
