"""A grid: every combination of the settings' values, with each seed."""

import itertools
import json
import math

from pronk.errors import InputError
from pronk.launch.sweeps.members import Sweep
from pronk.launch.sweeps.space import Choices, Space

MAX_MEMBERS = 10_000


class Grid:
    """A resumed grid may have more values or seeds, and tries its failed members again."""

    def __init__(self, space: Space, first_seed: int, seeds: int) -> None:
        self._values = {"seed": list(range(first_seed, first_seed + seeds))}
        for key, values in space.items():
            if not isinstance(values, Choices):
                raise InputError(f"a range, as for {key}, needs --trials or --population")
            self._values[key] = values.values
        if "seed" in space and seeds > 1:
            raise InputError("give either --seeds or --over seed=A,B")
        if (size := math.prod(map(len, self._values.values()))) > MAX_MEMBERS:
            raise InputError(f"the grid has {size:,} members, and a sweep can have {MAX_MEMBERS:,}")
        self.size = size
        self._has_begun = False

    def advance(self, sweep: Sweep, room: int) -> None:
        if self._has_begun:
            return
        self._has_begun = True
        for member in sweep.in_state("failed"):
            member.state = "waiting"
        known = {json.dumps(member.settings, sort_keys=True) for member in sweep.members}
        for seed, *values in itertools.product(*self._values.values()):
            settings = dict(zip([*self._values][1:], values, strict=True)) | {"seed": seed}
            if (text := json.dumps(settings, sort_keys=True)) not in known:
                known.add(text)
                sweep.add(settings)
