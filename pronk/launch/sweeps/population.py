"""Population-based training (Jaderberg et al. 2017), in rounds."""

import math
import random
from operator import attrgetter

from pronk.launch.sweeps.members import Member, Sweep
from pronk.launch.sweeps.space import Space

_REPLACED_FRACTION = 0.25


class Population:
    """After each round, the worst members give way to copies of the best, with changed settings.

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
            places = {key: (order[i] + 0.5) / self.size for key, order in orders.items()}
            settings = {key: values.at(places[key]) for key, values in self._space.items()}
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
