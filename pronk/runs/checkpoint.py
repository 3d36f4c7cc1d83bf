"""A checkpoint and its files: two safetensors files and a JSON manifest."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import safetensors.numpy
from google.protobuf import json_format
from pydantic import BaseModel, FiniteFloat, JsonValue
from safetensors import SafetensorError

from pronk.config.checking import validate_config
from pronk.config.migrations import migrate
from pronk.config.run import Config
from pronk.data.nesting import prefixed, unprefixed
from pronk.data.seats import weights_prefix
from pronk.data.spaces import Array, Spaces
from pronk.errors import InputError
from pronk.runs.progress import Progress
from pronk.v1 import spaces_pb2
from pronk.wire.spaces import decode_spaces, encode_spaces
from pronk.wire.tensors import MalformedError

FORMAT_VERSION = 3
"""Each version has added settings and counts, which `migrate` or their defaults fill in."""
MANIFEST = "manifest.json"
_EVALUATION_PERIODS = "every_seconds", "every_steps"
_PARTS = ("network", "training")
_OPPONENT = "opponents."
_REPLAY = "replay."
_GRAPH = "graphs."


class DamagedError(InputError):
    """A checkpoint's files are not as they were written."""


@dataclass(frozen=True)
class Checkpoint:
    """All the state of a run."""

    config: Config
    spaces: Spaces
    progress: Progress
    network: Mapping[str, Array]
    training: Mapping[str, Array]
    """State that only training needs: the optimizer's, algorithm's and batch connectors'."""
    name: str = ""
    """The name that it gets when it is saved: INCARNATION-SERIAL."""
    opponents: Mapping[str, bytes] = field(default_factory=dict)
    """In self-play, each opponent's network as safetensors. They are saved with `training`."""
    replay: Mapping[str, Array] = field(default_factory=dict)
    """The replay buffers, which only a checkpoint of format 2 may hold."""
    graphs: Sequence[bytes] = ()
    """Each policy's `StepGraph`, which is empty if it has none. They are saved with `training`."""

    def each_policy(self) -> list["Checkpoint"]:
        """Returns what a run with only that policy would have saved, for each policy."""
        return [
            replace(
                self,
                spaces=spaces,
                network=unprefixed(weights_prefix(i), self.network),
                training=unprefixed(weights_prefix(i), self.training),
                graphs=self.graphs[i : i + 1],
            )
            for i, spaces in enumerate(self.spaces.policies)
        ] or [self]


class Manifest(BaseModel):
    """The contents of a checkpoint's manifest.json."""

    format_version: int
    saved_at: FiniteFloat
    """In seconds since 1970."""
    config: dict[str, JsonValue]
    spaces: dict[str, JsonValue]
    progress: Progress
    sha256: dict[str, str]
    """The checksums of the `network` and `training` files."""

    @property
    def task(self) -> str:
        return _task(self.config)

    @property
    def evaluates(self) -> bool:
        """Whether evaluations decide the best checkpoint."""
        if _section(self.config, "self_play").get("enabled"):
            return False
        return any(map(_section(self.config, "evaluation").get, _EVALUATION_PERIODS))

    @property
    def attributes(self) -> JsonValue:
        return _section(self.config, "env").get("attributes") or {}


def task_of(config: Config) -> str:
    """Returns the settings that must be equal for two scores to be comparable."""
    sections = {"env", "self_play", "stop", "evaluation", "constraints"}
    return _task(config.model_dump(mode="json", include=sections))


def _section(config: Mapping[str, JsonValue], name: str) -> dict[str, JsonValue]:
    section = config.get(name)
    return section if isinstance(section, dict) else {}


def _task(config: Mapping[str, JsonValue]) -> str:
    env, self_play, stop = (_section(config, name) for name in ("env", "self_play", "stop"))
    keys = "id", "kwargs", "wrappers", "atari", "tasks", "checksum"
    settings = [env.get(key) or None for key in keys]
    settings.append(_section(config, "evaluation").get("env") or None)
    settings.append(_section(config, "constraints"))
    if self_play.get("enabled"):
        settings += [self_play.get("opponents"), stop.get("win_rate") is None]
    return json.dumps(settings, sort_keys=True)


def incarnation_of(name: str) -> int:
    """Returns the incarnation that saved the checkpoint with this name."""
    return int(name.partition("-")[0])


def to_files(checkpoint: Checkpoint) -> dict[str, bytes]:
    """Returns the checkpoint's files by name, with the manifest last."""
    graphs = {f"{_GRAPH}{i}": x for i, x in enumerate(checkpoint.graphs)}
    packed = graphs | prefixed(_OPPONENT, checkpoint.opponents)
    arrays = {key: np.frombuffer(x, np.uint8) for key, x in packed.items()}
    parts = {"network": {**checkpoint.network}, "training": {**checkpoint.training, **arrays}}
    blobs = {part: safetensors.numpy.save(arrays) for part, arrays in parts.items()}
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        saved_at=time.time(),
        config=checkpoint.config.model_dump(mode="json"),
        spaces=json_format.MessageToDict(encode_spaces(checkpoint.spaces)),
        progress=checkpoint.progress,
        sha256={part: hashlib.sha256(blob).hexdigest() for part, blob in blobs.items()},
    )
    files = {f"{part}.safetensors": blob for part, blob in blobs.items()}
    return {**files, MANIFEST: sealed(manifest.model_dump(mode="json"))}


def sealed(document: Mapping[str, Any]) -> bytes:
    """Serializes a manifest, adding a checksum of its contents."""
    return json.dumps({**document, "checksum": _checksum(document)}, indent=2).encode()


def read_manifest(text: bytes) -> Manifest:
    try:
        document = json.loads(text)
        version, checksum = document["format_version"], document.pop("checksum", None)
        # A later format may have no checksum. A wrong checksum may mean a corrupted version.
        if checksum != _checksum(document) and (checksum or version <= FORMAT_VERSION):
            raise ValueError
        if version <= FORMAT_VERSION:
            manifest = Manifest.model_validate(document)
            manifest.config = migrate(manifest.config, version)
            return manifest
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedError(f"is damaged: {MANIFEST} is not as it was written") from None
    raise InputError(
        f"has format_version {version}, and this Pronk reads up to {FORMAT_VERSION}; upgrade Pronk"
    )


def from_files(read: Callable[[str], bytes], name: str, config: Config | None = None) -> Checkpoint:
    """Reads a checkpoint. Error messages are worded to follow the checkpoint's name.

    A `config` takes the place of the saved one.
    """
    manifest = read_manifest(read(MANIFEST))
    parts = {part: _read_part(read, part, manifest.sha256.get(part)) for part in _PARTS}
    try:
        spaces = decode_spaces(json_format.ParseDict(manifest.spaces, spaces_pb2.Spaces()))
    except (json_format.ParseError, MalformedError, OverflowError):
        raise DamagedError("is damaged: its spaces can't be read") from None
    try:
        config = config or validate_config(manifest.config)
    except InputError as error:  # Such as a module of the user's that isn't here.
        raise InputError(f"has a config that can't be used: {error}") from None
    network, training = parts["network"], parts["training"]
    opponents = {
        key: training.pop(_OPPONENT + key).tobytes() for key in unprefixed(_OPPONENT, training)
    }
    replay = {
        key.replace(_REPLAY, "", 1): training.pop(key)
        for key in [*training]
        if re.match(rf"(policies\.\d+\.)?{re.escape(_REPLAY)}", key)
    }
    count = len(unprefixed(_GRAPH, training))
    graphs = [training.pop(f"{_GRAPH}{i}").tobytes() for i in range(count)]
    if config.env.max_entities != _section(manifest.config, "env").get("max_entities"):
        graphs = []  # Their inputs have the saved length.
    progress = manifest.progress
    return Checkpoint(config, spaces, progress, network, training, name, opponents, replay, graphs)


def _read_part(read: Callable[[str], bytes], part: str, sha256: str | None) -> dict[str, Array]:
    blob = read(file := f"{part}.safetensors")
    if hashlib.sha256(blob).hexdigest() != sha256:
        raise DamagedError(f"is damaged: {file} doesn't match its checksum")
    try:
        arrays = safetensors.numpy.load(blob)
    except (SafetensorError, ValueError, KeyError, TypeError):
        raise DamagedError(f"is damaged: {file} can't be read") from None
    if any(np.isnan(array).any() for array in arrays.values()):  # A user's mask may hold -inf.
        raise DamagedError(f"is damaged: {file} holds a NaN")
    return arrays


def _checksum(document: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
