"""Two ways to choose a sweep's members: a grid, and a population. search.py has the third."""

import itertools
import json
import math
import random
from operator import attrgetter

from pronk.errors import InputError
from pronk.launch.sweeps.members import Member, Sweep
from pronk.launch.sweeps.space import Choices, Space

MAX_MEMBERS = 10_000
_REPLACED_FRACTION = 0.25


class Grid:
    """Every combination of the settings' values, with each seed.

    A resumed grid may have more values or seeds, and tries its failed members again.
    """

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


class Population:
    """Population-based training (Jaderberg et al. 2017), in rounds.

    After each round, copies of the best members, with changed settings, replace the worst.
    A copy is a new run that begins with its parent's weights. The other members resume.
    """

    def __init__(self, space: Space, first_seed: int, size: int, steps: int, rounds: int) -> None:
        self.size, self._steps, self._rounds = size, steps, rounds
        self._space, self._first_seed = space, first_seed

    def advance(self, sweep: Sweep, room: int) -> None:
        if sweep.in_state("waiting") or sweep.rounds >= self._rounds:
            return
        generator = random.Random(f"{self._first_seed} {sweep.rounds}")
        ranked = sorted(sweep.in_state("done"), key=attrgetter("rank"), reverse=True)
        if not sweep.members:
            self._begin(sweep, generator)
        elif ranked and not ranked[0].has_reached_goal:
            self._select(sweep, ranked, generator)
        else:
            return
        sweep.rounds += 1
        steps = math.ceil(self._steps * sweep.rounds / self._rounds)
        for member in sweep.in_state("done", "waiting"):
            member.state, member.steps = "waiting", max(1, steps - member.inherited_steps)

    def _begin(self, sweep: Sweep, generator: random.Random) -> None:
        """Spreads the members evenly over each setting's values, in an order of its own."""
        orders = {key: generator.sample(range(self.size), self.size) for key in self._space}
        for i in range(self.size):
            fractions = {key: (order[i] + 0.5) / self.size for key, order in orders.items()}
            settings = {key: values.at(fractions[key]) for key, values in self._space.items()}
            sweep.add(settings | {"seed": self._first_seed + i})

    def _select(self, sweep: Sweep, ranked: list[Member], generator: random.Random) -> None:
        """Replaces the members that have failed, and then the worst of the others."""
        count = math.ceil(_REPLACED_FRACTION * self.size)
        kept = ranked[: self.size - count]
        for member in ranked[len(kept) :]:
            member.state = "replaced"
        for _ in range(self.size - len(kept)):
            parent = generator.choice(kept[:count])
            settings = {
                key: values.perturbed(parent.settings[key], generator)  # type: ignore[arg-type]
                for key, values in self._space.items()
            }
            sweep.add(
                settings | {"seed": self._first_seed + len(sweep.members)},
                parent=parent.name,
                inherited_steps=parent.inherited_steps + parent.env_steps,
            )
