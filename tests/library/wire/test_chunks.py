from functools import partial

import numpy as np
import pytest
import zstandard
from gymnasium.spaces import Box, Discrete

from pronk.data.trees import map_columns
from pronk.errors import InputError
from pronk.v1 import tensor_pb2
from pronk.wire.chunks import ChunkDecoder, encode_chunk
from pronk.wire.tensors import MalformedError
from tests.support.pipeline import Pipeline, make_config, pipeline_on


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "ALE/Pong-v5", "Taxi-v4"])
def test_a_chunk_survives_the_wire(env_id):
    pipeline = Pipeline(make_config(env_id, steps=30, envs=2, model={"core": "lstm"}))
    chunk, episodes = pipeline.rollout.next_chunk()
    decoded, decoded_episodes = pipeline.decode(encode_chunk(chunk, episodes))
    map_columns(partial(np.testing.assert_array_equal, strict=True), chunk, decoded)
    assert decoded_episodes == episodes._replace(successes=[], tasks=[], results=[])


def test_an_atari_step_takes_under_400_bytes():
    pipeline = Pipeline(make_config("ALE/Pong-v5", steps=32, envs=4))
    assert max(pipeline.next_message().ByteSize() for _ in range(4)) < 400 * 32 * 4


def filled(value, dtype):
    return np.full((8, 4), value, dtype).tobytes()


@pytest.mark.parametrize(
    ("field", "part", "value", "message"),
    [
        ("rewards", "raw", filled(np.nan, np.float32), "NaN"),
        ("log_probs", "raw", filled(-np.inf, np.float32), "infinity"),
        ("rewards", "raw", b"short", "expected 128 bytes, got 5"),
        ("rewards", "dtype", tensor_pb2.ELEMENT_TYPE_INT32, "expected float32"),
        ("rewards", "dtype", 99, "unknown element type"),
        ("actions", "raw", filled(2, np.int64), "from 0 to 1"),
        ("actions", "raw", filled(-1, np.int64), "from 0 to 1"),
        ("valid", "raw", filled(2, np.uint8), "neither 0 nor 1"),
        ("observations", "zstd", zstandard.compress(bytes(10**7)), "its frame has 10000000"),
        ("observations", "zstd", b"not a frame", ""),
        ("episodes", "latest_return_mean", np.nan, "NaN"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_malformed_chunk_is_refused_by_its_field(field, part, value, message):
    pipeline = Pipeline(make_config())
    chunk = pipeline.next_message()
    tensor = getattr(chunk, field)
    setattr(tensor[field[:-1]] if field in ("actions", "observations") else tensor, part, value)
    with pytest.raises(MalformedError, match=f"^{field}: .*{message}"):
        pipeline.decode(chunk)


def test_a_chunk_of_another_size_is_refused():
    with pytest.raises(
        MalformedError, match=r"observations: observation: expected float32 \[9, 4, 4\]"
    ):
        Pipeline(make_config()).decode(Pipeline(make_config(steps=9)).next_message())


def test_a_missing_part_or_a_choice_that_is_not_in_its_space_is_refused():
    pipeline = Pipeline(make_config("FrozenLake-v1", model={"core": "gru"}))
    chunk = pipeline.next_message()
    chunk.observations["observation"].raw = np.full((9, 4), 16).tobytes()
    with pytest.raises(MalformedError, match="observation: not all are from 0 to 15"):
        pipeline.decode(chunk)
    chunk.ClearField("state")
    with pytest.raises(MalformedError, match=r"state: expected the parts \['hidden'\], got \[\]"):
        pipeline.decode(chunk)


def test_a_frame_that_expands_past_the_size_that_it_declares_is_refused():
    pipeline = Pipeline(make_config())
    chunk, frame = pipeline.next_message(), bytearray(zstandard.compress(bytes(250)))
    frame[5] = 128  # The header's one byte of size.
    chunk.rewards.zstd = bytes(frame)
    assert zstandard.frame_content_size(chunk.rewards.zstd) == 8 * 4 * 4
    with pytest.raises(MalformedError, match=r"^rewards: "):
        pipeline.decode(chunk)


def test_a_float64_that_would_be_infinite_to_the_network_is_refused():
    pipeline, _ = pipeline_on(Box(-1, 1, (1,), np.float64), Discrete(2))
    chunk = pipeline.next_message()
    chunk.observations["observation"].raw = np.full((7, 3), 1e100).tobytes()
    with pytest.raises(MalformedError, match="too large for float32"):
        pipeline.decode(chunk)


def test_chunks_that_no_message_could_hold_are_refused_at_the_start():
    pipeline = Pipeline(make_config())
    with pytest.raises(InputError, match=r"1\.3 GiB.* lower actors\.envs_per_actor"):
        ChunkDecoder(make_config(steps=10_000, envs=4000), pipeline.spaces, pipeline.network)
