"""One batch of environments that is divided among the tasks of `env.tasks`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from pronk.data.nesting import Parts
from pronk.data.space_differences import spaces_difference
from pronk.data.spaces import Array, EnvSpaces
from pronk.data.trees import map_columns
from pronk.envs.interface import Envs, Step
from pronk.errors import InputError


def task_of_each(tasks: int, envs: int) -> Array:
    """Returns the index of each environment's task. Tasks get consecutive, nearly equal shares."""
    return np.arange(envs) * tasks // envs


class TaskEnvs:
    """Joins each task's batch of environments into one."""

    def __init__(self, groups: Mapping[str, Envs], counts: Sequence[int]) -> None:
        self._groups = groups
        rows = (slice(*ends) for ends in pairwise([0, *accumulate(counts)]))
        self._shares = list(zip(groups.values(), rows, strict=True))
        self.spaces = self._common_spaces()

    @property
    def is_concurrent(self) -> bool:
        return all(envs.is_concurrent for envs in self._groups.values())

    def reset(self, seeds: Array) -> Parts:
        each = [envs.reset(seeds[rows]) for envs, rows in self._shares]
        self.spaces = self._common_spaces()
        return _joined(each)

    def step(self, actions: Parts) -> Step:
        steps = [
            envs.step({name: x[rows] for name, x in actions.items()}) for envs, rows in self._shares
        ]
        step = Step(*map_columns(lambda *x: np.concatenate(x), *(step[:-1] for step in steps)))
        if not any(x.final_observations for x in steps):
            return step
        finals = _joined([x.final_observations or x.observations for x in steps])
        return step._replace(final_observations=finals)

    def abandon(self, wanted: Array) -> Array:
        return np.concatenate([envs.abandon(wanted[rows]) for envs, rows in self._shares])

    def close(self) -> None:
        with ExitStack() as stack:
            for envs in self._groups.values():
                stack.callback(envs.close)

    def _common_spaces(self) -> EnvSpaces:
        (first, envs), *others = self._groups.items()
        for name, other in others:
            if difference := spaces_difference(envs.spaces, other.spaces):
                advice = "; set env.atari.full_action_space=true" * envs.spaces.stacked
                raise InputError(
                    f"env.tasks must have the same spaces, but {name} differs from {first}: "
                    f"{difference}{advice}"
                )
        return replace(envs.spaces, tasks=len(self._groups))


def _joined(each: Sequence[Parts]) -> Parts:
    return {name: np.concatenate([parts[name] for parts in each]) for name in each[0]}
