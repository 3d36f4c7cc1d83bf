"""Minari data sets. It needs the `data` extra."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Space
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from minari.serialization import serialize_space

from pronk.data.nesting import (
    ObservationReader,
    Parts,
    flat_masks,
    nest,
    with_info_mask,
)
from pronk.data.padded import PaddedText
from pronk.data.spaces import MASK, EnvSpaces, leaves, without_parts
from pronk.data.values import part_at
from pronk.datasets.episodes import (
    Dataset,
    LoggedEpisode,
    check_fits,
    check_legal,
    checked,
    checked_rewards,
    step_bytes,
)
from pronk.errors import InputError, describe

_DATA = "data"


def read_minari(folder: Path, spaces: EnvSpaces | None, ignored: Iterable[str]) -> Dataset:
    """Reads a data set as values of `spaces`, or else of its own without the `ignored` parts."""
    data = folder / _DATA if (folder / _DATA).is_dir() else folder
    try:
        # Without these, Minari would make the environment that the data set names.
        if (
            not {"observation_space", "action_space"}
            <= MinariStorage.read_raw_metadata(data).keys()
        ):
            raise InputError(
                "its metadata.json has no spaces, and Pronk runs no code that it names"
            )
        storage = MinariStorage.read(data)
        if not storage.total_episodes:
            raise InputError("it has no episodes")
        spaces = spaces or _own_spaces(storage, [*ignored])
        _check_action_bounds(storage.action_space, spaces)
        check_fits(storage.total_steps * step_bytes(spaces))
        reader = ObservationReader(spaces)
        episodes = storage.get_episodes(range(storage.total_episodes))
        return Dataset(spaces, [_read_episode(x, spaces, reader) for x in episodes])
    except (InputError, ImportError):
        raise
    except Exception as error:  # The errors of Minari and of its storage have no common base.
        raise InputError(f"Minari can't read it: {describe(error)}") from None


def _check_action_bounds(logged: Space[Any], spaces: EnvSpaces) -> None:
    """Rescaled actions could be within the environment's bounds, and mean another thing."""
    own = spaces.parts().actions
    for name, (_, leaf) in leaves(logged, "action").items():
        other = own.get(name)
        if not (isinstance(leaf, Box) and isinstance(other, Box) and leaf.shape == other.shape):
            continue
        if not np.allclose([leaf.low, leaf.high], [other.low, other.high]):
            raise InputError(f"its {name} is a {leaf}, and the environment's is a {other}")


def _own_spaces(storage: MinariStorage, ignored: list[str]) -> EnvSpaces:
    spaces = EnvSpaces(without_parts(storage.observation_space, ignored), storage.action_space)
    (first,) = storage.get_episodes([0])
    masks = (first["infos"] or {}).get(MASK)
    return spaces if masks is None else with_info_mask(spaces, flat_masks(masks).shape[1])


def _read_episode(
    episode: dict[str, Any], spaces: EnvSpaces, reader: ObservationReader
) -> LoggedEpisode:
    place = partial("step {1} of episode {0}".format, episode["id"])
    rewards = checked_rewards(episode["rewards"], place)
    info = {}
    if spaces.info_mask:
        all_legal = np.ones((len(rewards) + 1, spaces.info_mask), bool)
        info[MASK] = (episode["infos"] or {}).get(MASK, all_legal)
    try:
        read = reader.read_batch(episode["observations"], info)
        given = leaves(spaces.action, "action").items()
        taken = {name: (part_at(episode["actions"], path), leaf) for name, (path, leaf) in given}
    except InputError as error:
        raise InputError(f"in episode {episode['id']}, {error}") from None
    observations = {
        name: checked(name, read[name], leaf, place, is_action=False)
        for name, leaf in spaces.parts().observations.items()
    }
    actions = {name: checked(name, *x, place, is_action=True) for name, x in taken.items()}
    lengths = {len(x) - 1 for x in observations.values()} | {len(x) for x in actions.values()}
    if lengths != {len(rewards)} or not len(rewards):
        raise InputError(
            f"episode {episode['id']} should have some rewards, an action for each, and one more "
            "observation"
        )
    check_legal(spaces, observations, actions, place)
    return LoggedEpisode(observations, actions, rewards, bool(episode["terminations"][-1]))


class MinariWriter:
    """Writes a new data set into `folder`, an episode at a time."""

    def __init__(self, folder: Path, spaces: EnvSpaces, spec: EnvSpec | None, policy: str) -> None:
        self._spaces = spaces
        try:
            serialize_space(spaces.observation), serialize_space(spaces.action)
        except NotImplementedError:
            raise InputError(
                "Minari stores no Sequence, Graph or OneOf; leave such parts of the observation "
                "out with env.ignore_parts"
            ) from None
        folder.mkdir()
        self._storage = MinariStorage.new(
            folder / _DATA, spaces.observation, spaces.action, spec, jpeg_encoding=False
        )
        name = re.sub(r"[^\w-]", "_", folder.name)
        self._storage.update_metadata(
            {
                "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
                "minari_version": minari.__version__,
                "algorithm_name": policy,
            }
        )

    def add(self, episode: LoggedEpisode, seed: int) -> None:
        is_last = np.arange(len(episode.rewards)) == len(episode.rewards) - 1
        actions = episode.actions.values()
        buffer = EpisodeBuffer(
            seed=seed,
            observations=self._nested(episode.observations),
            actions=nest(self._spaces.action, iter(actions)),
            rewards=episode.rewards.tolist(),
            terminations=(is_last & episode.is_terminated).tolist(),
            truncations=(is_last & (not episode.is_terminated)).tolist(),
        )
        if self._spaces.info_mask:
            buffer = replace(buffer, infos={MASK: episode.observations[MASK].astype(np.int8)})
        self._storage.update_episodes([buffer])

    def _nested(self, parts: Parts) -> Any:
        """Undoes what `ObservationReader` does."""
        values: list[Any] = []
        used = 0
        for name, (path, leaf) in leaves(self._spaces.observation, "observation").items():
            if path[:1] == (MASK,):
                columns = parts[MASK][:, used : used + np.prod(leaf.shape or (), dtype=int)]
                values.append(columns.reshape(-1, *leaf.shape or ()).astype(np.dtype(leaf.dtype)))
                used += columns.shape[1]
            elif isinstance(leaf, PaddedText):
                values.append(parts[name].view(f"U{leaf.shape[0]}").ravel().tolist())
            else:
                values.append(parts[name])
        return nest(self._spaces.observation, iter(values))
