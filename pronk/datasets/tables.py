"""Turns a table with a row for each step into episodes. docs/how-to/data.md gives its columns."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space

from pronk.data.nesting import Parts
from pronk.data.padded import PaddedRows, PaddedText, padded_text
from pronk.data.spaces import MASK, Array, EnvSpaces, Leaf, shape_of
from pronk.datasets.columns import Columns, plain, row_name
from pronk.datasets.episodes import Dataset, LoggedEpisode, check_legal, checked, checked_rewards
from pronk.errors import InputError

_NEXT = "next_"
_FLAG = Discrete(2)
_NEAR_MISSES = {
    "episode": "(episode|ep|traj|trajectory)_?(id|index|idx|number|num|no)|episodes|trajectory",
    "terminated": "dones?|terminals?|terminations?|is_terminal",
    "truncated": "timeouts?|truncations?|is_truncated",
    "next_observation": "(nextobservation|next_obs|observation_next)(_.*)?",
}
"""Ignoring such a column would change the episodes, unless the one it stands for is there."""
_NO_NAMES = "", "na", "n/a", "nan", "null", "none"
_MOST_CHOICES = 256
"""Without an environment, whole numbers with a wider range than this are taken for a Box."""


def read_table(file: Path, spaces: EnvSpaces | None, *, needs_rewards: bool) -> Dataset:
    """Reads a table as values of `spaces`, or else of spaces that fit its columns."""
    known = spaces.parts().observations if spaces else {}
    texts = [_prefix("observation", n) for n, x in known.items() if isinstance(x, PaddedText)]
    columns = Columns(file, {"episode", *texts, *(_NEXT + x for x in texts)})
    _refuse_near_misses(columns)
    spaces = spaces or _own_spaces(columns)
    observations, following, actions = _read_parts(columns, spaces)
    check_legal(spaces, observations, actions, row_name)

    rewards = np.zeros(columns.rows, np.float32)
    if needs_rewards or "reward" in columns:
        rewards = checked_rewards(columns.numbers("reward"), row_name)
    terminated = _flags(columns, "terminated", is_needed=needs_rewards)
    ends = terminated | _flags(columns, "truncated", is_needed=False)
    episodes = []
    whole = _episode_rows(columns, ends)
    for rows in (x for each in whole for x in _unbroken(each, observations, following)):
        last = rows[-1:]
        # Without a final observation, a truncated episode's last row can only serve as that.
        steps = rows if following or terminated[last] else rows[:-1]
        seen = {
            name: np.concatenate([x[steps], following.get(name, x)[last]])
            for name, x in observations.items()
        }
        taken = {name: x[steps] for name, x in actions.items()}
        if len(steps):
            episodes.append(LoggedEpisode(seen, taken, rewards[steps], bool(terminated[last[0]])))
    if not episodes:
        raise InputError("no row is followed by an observation; add next_observation columns")
    return Dataset(spaces, episodes)


def _refuse_near_misses(columns: Columns) -> None:
    for wanted, pattern in _NEAR_MISSES.items():
        found = [name for name in columns if re.fullmatch(pattern, name)]
        has_wanted = any(re.fullmatch(f"{wanted}(_.*)?", x) for x in columns if x not in found)
        if found and not has_wanted:
            raise InputError(
                f"it has a column {found[0]}, and none named {wanted}; rename it if it means the "
                "same, or else remove it"
            )


def _unbroken(rows: Array, observations: Parts, following: Parts) -> list[Array]:
    """Cuts an episode wherever a row has not led to the next, as in a table that was filtered."""
    is_cut = np.zeros(len(rows) - 1, bool)
    for name in following.keys() - {MASK}:
        is_same = np.isclose(following[name][rows[:-1]], observations[name][rows[1:]])
        is_cut |= ~is_same.all(axis=tuple(range(1, is_same.ndim)))
    return np.split(rows, np.flatnonzero(is_cut) + 1)


def _prefix(side: str, part: str) -> str:
    return part if part in (side, MASK) else plain(f"{side}_{part}")


def _own_spaces(columns: Columns) -> EnvSpaces:
    groups = columns.grouped(["observation", "action", MASK])
    for side in ("observation", "action"):
        if side in groups[side] and (others := [x for x in groups[side] if x != side]):
            raise InputError(
                f"it has the columns {side} and {others[0]}; number them if both are parts of the "
                f"{side}, or else rename the second"
            )
    if any(f"{x}_".startswith("observation_critic_") for x in groups["observation"]):
        raise InputError("only an environment's spaces can set the part critic apart; set env.id")
    observations, actions = (_numbers(columns, x, groups[x]) for x in ("observation", "action"))
    observation = Box(-np.inf, np.inf, observations.shape[1:])
    unbounded = Box(-np.inf, np.inf, actions.shape[1:], np.float64)
    action = _space_of(checked("action", actions, unbounded, row_name, is_action=True))
    if not groups[MASK]:
        return EnvSpaces(observation, action)
    size = columns.numbers(*groups[MASK]).shape[1]
    spaces = EnvSpaces(observation, Discrete(size) if isinstance(action, Discrete) else action)
    return replace(spaces, info_mask=size)


def _space_of(actions: Array) -> Space[Any]:
    low, high = actions.min(axis=0), actions.max(axis=0)
    if (actions % 1).any() or (high - low).max() >= _MOST_CHOICES:
        return Box(low.astype(np.float32), high.astype(np.float32))
    starts = low.astype(np.int64)
    counts = high.astype(np.int64) - starts + 1
    if len(counts) == 1:
        return Discrete(counts[0], start=starts[0])
    return MultiDiscrete(counts, start=starts)


def _read_parts(columns: Columns, spaces: EnvSpaces) -> tuple[Parts, Parts, Parts]:
    """Returns every row's observation, its next observation if the table has those, and action."""
    parts = spaces.parts()
    seen = {name: _prefix("observation", name) for name in parts.observations}
    taken = {name: _prefix("action", name) for name in parts.actions}
    groups = columns.grouped(
        [*seen.values(), *(_NEXT + x for x in seen.values()), *taken.values(), MASK]
    )

    def read(name: str, prefix: str, leaf: Leaf, is_action: bool = False) -> Array:
        if name == MASK and not groups[prefix]:
            return np.ones((columns.rows, *shape_of(leaf)), bool)
        return _part(columns, prefix, groups[prefix], leaf, is_action=is_action)

    observations = {name: read(name, x, parts.observations[name]) for name, x in seen.items()}
    actions = {name: read(name, x, parts.actions[name], True) for name, x in taken.items()}
    if not any(groups[_NEXT + x] for x in seen.values()):
        return observations, {}, actions
    for prefix in seen.values():  # Named columns must be in the same order on both sides.
        matching = [_NEXT + x for x in groups[prefix]]
        if sorted(matching) == sorted(groups[_NEXT + prefix]):
            groups[_NEXT + prefix] = matching
    following = {name: read(name, _NEXT + x, parts.observations[name]) for name, x in seen.items()}
    return observations, following, actions


def _part(columns: Columns, prefix: str, names: list[str], leaf: Leaf, *, is_action: bool) -> Array:
    if isinstance(leaf, PaddedRows):
        raise InputError(f"a table can't hold {prefix}, which is a Sequence or a Graph")
    if isinstance(leaf, PaddedText):
        texts = enumerate(columns.texts(prefix))
        length = leaf.shape[0]
        return np.stack([padded_text(f"in {row_name(i)}, {prefix}", x, length) for i, x in texts])
    values = _numbers(columns, prefix, names)
    size = math.prod(shape_of(leaf))
    if values.shape[1] != size:
        raise InputError(
            f"its space gives {prefix} {size:,} numbers, and each row has {values.shape[1]:,}"
        )
    return checked(prefix, values.reshape(-1, *shape_of(leaf)), leaf, row_name, is_action=is_action)


def _numbers(columns: Columns, prefix: str, names: list[str]) -> Array:
    if not names:
        raise columns.lack(f"column {prefix}, nor {prefix}_0 and so on")
    if not columns.rows:
        raise InputError("it has no rows")
    return columns.numbers(*names)


def _flags(columns: Columns, name: str, *, is_needed: bool) -> Array:
    if not (is_needed or name in columns):
        return np.zeros(columns.rows, bool)
    values = columns.numbers(name)[:, 0]
    return checked(name, values, _FLAG, row_name, is_action=False).astype(bool)


def _episode_rows(columns: Columns, ends: Array) -> list[Array]:
    """Returns the indexes of each episode's rows, in the order of its steps."""
    steps = columns.numbers("step")[:, 0] if "step" in columns else np.arange(columns.rows)
    if "episode" not in columns:
        if "terminated" not in columns and "truncated" not in columns:
            raise columns.lack(
                "column episode, terminated or truncated, to show where episodes end"
            )
        if (skips := (np.diff(steps) != 1) & ~ends[:-1]).any():
            row = int(skips.argmax()) + 1
            raise InputError(
                f"in {row_name(row)}, step {steps[row]} follows step {steps[row - 1]}, which ends "
                "no episode; add a column episode"
            )
        return [x for x in np.split(np.arange(columns.rows), np.flatnonzero(ends) + 1) if len(x)]

    names = [name.strip().removesuffix(".0") for name in columns.texts("episode")]
    for row, name in enumerate(names):
        if name.casefold() in _NO_NAMES:
            raise InputError(f"in {row_name(row)}, episode is missing")
    episodes = np.unique(names, return_inverse=True)[1]
    order = np.lexsort((steps, episodes))
    goes_on = np.diff(episodes[order]) == 0
    if (is_early := ends[order[:-1]] & goes_on).any():
        row = int(order[is_early.argmax()])
        raise InputError(f"episode {names[row]} ends in {row_name(row)}, and has later steps")
    if "step" in columns and (skips := (np.diff(steps[order]) != 1) & goes_on).any():
        before, row = order[skips.argmax() :][:2]
        raise InputError(
            f"in {row_name(row)}, episode {names[row]} has step {steps[row]} after {steps[before]}"
        )
    return np.split(order, np.flatnonzero(~goes_on) + 1)
