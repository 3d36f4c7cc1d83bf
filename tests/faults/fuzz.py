"""Feeds spoiled chunks, spaces, checkpoints and requests to their readers, under a cap on memory.

Each must be refused with Pronk's own error, or else be fit to use. Half of the checkpoints get new
checksums, so that the damage reaches what is behind those.

python -m tests.faults.fuzz --minutes 10
"""

import argparse
import hashlib
import json
import random
import resource
import time
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from itertools import count, takewhile
from types import SimpleNamespace

import numpy as np
import zstandard
from google.protobuf.message import DecodeError
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from pronk.config.loading import load_config
from pronk.data.chunk import Episodes, blank_chunk
from pronk.data.nesting import ObservationReader
from pronk.data.spaces import EnvSpaces
from pronk.data.trees import map_columns
from pronk.errors import InputError
from pronk.remote.moves import Contract, StreamState
from pronk.runs.checkpoint import MANIFEST, Checkpoint, from_files, sealed, to_files
from pronk.runs.progress import Progress
from pronk.v1.policy_service_pb2 import PlayRequest
from pronk.wire.chunks import ChunkDecoder, encode_chunk
from pronk.wire.play import decode_client_spaces, write_numbers, write_raw
from pronk.wire.spaces import decode_spaces, encode_spaces
from pronk.wire.tensors import MalformedError

MEMORY_CAP = 3 * 2**30
CONFIG = load_config(
    "cartpole",
    {"algo.unroll_steps": 4, "actors.envs_per_actor": 2, "env.metrics": {"won": "last"}},
)
SPACES = EnvSpaces(
    Dict(
        picture=Box(0, 255, (24, 24, 1), np.uint8),
        arm=Tuple([Box(np.array([0.0, -np.inf]), 1, dtype=np.float64), Discrete(3, start=-1)]),
        action_mask=MultiBinary(5),
    ),
    Dict(move=MultiDiscrete([2, 3]), press=MultiBinary(2), turn=Box(-1, 1, (2,))),
).parts()
NETWORK = SimpleNamespace(state_shapes={"hidden": (3,)}, extra_shapes={"value": ()})
INTEGERS = [0, 1, -1, 2, 7, 255, 4096, 2**24, 2**31 - 1, 2**32 - 1, 2**63 - 1, -(2**63), 2**64 - 1]
FLOATS = [0.0, -1.5, 3e38, 1e100, 1.7e308, -1.7e308, float("nan"), float("inf"), -float("inf")]
TEXTS = ["", "action_mask", "a/b", "\x1b[2J\n", "é" * 999, "lstm", "dqn", "1e999", "absent:name"]
# A frame that declares 8 GiB and has it, in blocks that each repeat one byte 2^17 times.
BOMB = b"\x28\xb5\x2f\xfd\xc0\x38" + (2**33).to_bytes(8, "little")
BOMB += b"\x02\x00\x10\x00" * (2**16 - 1) + b"\x03\x00\x10\x00"


def spoil_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        start = chance.randrange(len(data) + 1) // chance.choice([1, 1, 10])
        end, other = start + chance.choice([0, 1, 1, 4, 8, 64]), chance.randrange(len(data) + 1)
        same = end - start
        options = [chance.randbytes(same), b"\xff" * same, b"\x7f" * same, b"9" * same, b""]
        data[start:end] = chance.choice([*options, data[other : other + 32]])
    return bytes(data)


def spoil_message(message, chance):
    """Changes one field, somewhere down the tree, and keeps the message well formed."""
    present = [field for field, _ in message.ListFields()]
    field = chance.choice(
        present if present and chance.random() < 0.9 else message.DESCRIPTOR.fields or [None]
    )
    if field is None:
        return
    value = getattr(message, field.name)
    if chance.random() < 0.05:
        message.ClearField(field.name)
    elif field.message_type and field.message_type.GetOptions().map_entry:
        key = chance.choice([*sorted(value) * 9, chance.choice(TEXTS)])
        if field.message_type.fields_by_name["value"].message_type:
            spoil_message(value[key], chance)
        else:
            value[key] = chance.choice(FLOATS)
    elif field.message_type and field.is_repeated:
        spoil_message(
            chance.choice(value) if value and chance.random() < 0.9 else value.add(), chance
        )
    elif field.message_type:
        spoil_message(value, chance)
    else:
        new = {
            field.CPPTYPE_DOUBLE: FLOATS,
            field.CPPTYPE_FLOAT: FLOATS,
            field.CPPTYPE_BOOL: [True, False],
            field.CPPTYPE_ENUM: range(14),
            field.CPPTYPE_STRING: TEXTS,
        }.get(field.cpp_type, INTEGERS)
        if field.type == field.TYPE_BYTES:
            new = [spoil_bytes(value, chance)] * 9 + [BOMB, zstandard.compress(value)]
        try:
            if field.is_repeated:
                at = chance.randrange(len(value) + 1)
                value[:] = [*value[:at], chance.choice(new), *value[at + chance.randrange(2) :]]
            else:
                setattr(message, field.name, chance.choice(new))
        except ValueError:
            pass  # Out of the field's range.


def spoil_json(value, chance):
    if isinstance(value, dict | list) and value and chance.random() < 0.9:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if chance.random() < 0.1:
            del value[key]
        else:
            value[key] = spoil_json(value[key], chance)
        return value
    return chance.choice(
        [*INTEGERS, *FLOATS, *TEXTS, 10**400, None, True, [], {}, [value], {"": value}]
    )


def spoiled(message, chance):
    copy = type(message).FromString(message.SerializeToString())
    if chance.random() < 0.3:
        return type(message).FromString(
            spoil_bytes(copy.SerializeToString(deterministic=True), chance)
        )
    for _ in range(chance.choice([1, 1, 3])):
        spoil_message(copy, chance)
    return copy


class RefusedError(Exception):
    pass


@contextmanager
def refusing(*errors):
    try:
        yield
    except errors:
        raise RefusedError from None


class Targets:
    def __init__(self):
        chunk = blank_chunk(SPACES, NETWORK, 4, 2)
        chunk.valid[:] = chunk.terminated[:] = True
        self.message = encode_chunk(chunk, Episodes([1.0], [4], 1.0, [0.5]))
        self.decode = ChunkDecoder(CONFIG, SPACES, NETWORK)
        arrays = {"weight": np.ones((2, 3), np.float32), "count": np.ones((), np.int64)}
        progress = Progress(recent_returns=[1], recent_info={"won": [None]}, score=1)
        self.files = to_files(Checkpoint(CONFIG, SPACES, progress, arrays, arrays))
        manifest = {**json.loads(self.files[MANIFEST]), "saved_at": 0}
        del manifest["checksum"]
        self.files[MANIFEST] = sealed(manifest)

        self.contract, self.steps = Contract(SPACES.env), PlayRequest()
        parts = ObservationReader(SPACES.env).blank(1) | {"action_mask": np.ones((1, 5), bool)}
        for env, write in enumerate([write_numbers, write_raw]):
            step = self.steps.steps.add(env=env, kind="STEP_KIND_NEXT", reward=1, info={"won": 1})
            write(step.observation, parts, 0)
        self.steps.steps.add(env=2, kind="STEP_KIND_TERMINATED")

    def chunk(self, chance):
        with refusing(MalformedError, DecodeError):
            chunk, episodes = self.decode(spoiled(self.message, chance))
        sizes = map_columns(lambda x: np.abs(x.astype(np.float64)).max() < 3.5e38, chunk)
        assert all(all(x.values()) if isinstance(x, dict) else x for x in sizes)
        assert ((chunk.actions["move"] >= 0) & (chunk.actions["move"] < [2, 3])).all()
        assert all(abs(x) < 3.5e38 for x in episodes.returns)

    def spaces(self, chance):
        with refusing(MalformedError, DecodeError):
            spaces = decode_spaces(spoiled(encode_spaces(SPACES), chance))
        assert encode_spaces(decode_spaces(message := encode_spaces(spaces))) == message
        assert 0 <= spaces.choices.sum() <= 2**26
        str(spaces.env), spaces.env.parts()

    def hello(self, chance):
        with refusing(InputError, DecodeError):
            contract = Contract(decode_client_spaces(spoiled(self.contract.message, chance)))
        assert decode_client_spaces(contract.message).parts().actions.keys()

    def request(self, chance):
        with refusing(InputError, DecodeError):
            moves = StreamState(0, "", self.contract).read(spoiled(self.steps, chance).steps)
        for move in moves:
            assert abs(move.reward) <= 1e15
            for name, part in move.observation.items():
                leaf = SPACES.observations[name]
                assert (part.shape, part.dtype) == (leaf.shape, leaf.dtype)
                assert np.abs(part.astype(float)).max() <= 1e15
                assert isinstance(leaf, Box) or leaf.contains(part)

    def checkpoint(self, chance):
        files, name = dict(self.files), chance.choice([*self.files, MANIFEST])
        if chance.random() < 0.5:
            files[name] = spoil_bytes(files[name], chance)
        else:
            manifest = json.loads(files[MANIFEST])
            del manifest["checksum"]
            if name == MANIFEST:
                key = chance.choice([*manifest, *["config", "spaces", "progress"] * 4])
                manifest[key] = spoil_json(manifest[key], chance)
            else:
                files[name] = spoil_bytes(files[name], chance)
                manifest["sha256"][name.split(".")[0]] = hashlib.sha256(files[name]).hexdigest()
            files[MANIFEST] = sealed(manifest)
        with refusing(InputError):
            loaded = from_files(files.get, "name")
        assert all(np.isfinite(x).all() for x in loaded.network.values())
        from_files(to_files(loaded).get, "again")


def fuzz(seeds):
    """Returns how each target's cases ended, and the first seed and traceback of each finding."""
    targets, ends, findings = Targets(), Counter(), {}
    for seed in seeds:
        name = ("chunk", "chunk", "spaces", "checkpoint", "hello", "request")[seed % 6]
        try:
            with warnings.catch_warnings(action="ignore"):
                getattr(targets, name)(random.Random(seed))
            ends[name, "accepted"] += 1
        except RefusedError:
            ends[name, "refused"] += 1
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            findings.setdefault((place.filename, place.lineno), (seed, traceback.format_exc()))
    return ends, list(findings.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    deadline = time.monotonic() + 60 * args.minutes
    ends, findings = fuzz(takewhile(lambda _: time.monotonic() < deadline, count(args.seed)))
    for (name, end), cases in sorted(ends.items()):
        print(f"{name}: {cases:,} {end}")
    for seed, trace in findings:
        print(f"\nSeed {seed}:\n{trace}")
    raise SystemExit(bool(findings))


if __name__ == "__main__":
    main()
