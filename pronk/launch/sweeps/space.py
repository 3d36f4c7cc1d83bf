"""The values that a sweep gives to each of its settings: a list of choices, or a range."""

import math
import random
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pronk.config.bounds import check_overrides
from pronk.config.yaml_text import parse_yaml
from pronk.errors import InputError

_NUMBER = r"[-+]?\d[\d_]*(?:\.\d+)?(?:[eE][-+]?\d+)?"
_RATIO_FOR_LOG_SCALE = 10
_PERTURBATION = 0.15
"""A perturbed value moves by this fraction of its range."""


class Choices(NamedTuple):
    values: list[Any]

    def at(self, fraction: float) -> Any:
        return self.values[min(int(fraction * len(self.values)), len(self.values) - 1)]

    def perturbed(self, value: Any, generator: random.Random) -> Any:
        """Returns the same value or a neighbour."""
        index = self.values.index(value) + generator.choice([-1, 0, 1])
        return self.values[min(max(index, 0), len(self.values) - 1)]


class Range(NamedTuple):
    """Whole numbers if both ends are, and on a log scale if they differ tenfold or more."""

    low: float
    high: float

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def is_log(self) -> bool:
        return self.low > 0 and self.high >= _RATIO_FOR_LOG_SCALE * self.low * (1 - 1e-9)

    def at(self, fraction: float) -> float:
        if self.is_log:
            return self.rounded(self.low * (self.high / self.low) ** fraction)
        return self.rounded(self.low + (self.high - self.low) * fraction)

    def perturbed(self, value: float, generator: random.Random) -> float:
        low, here, high = (math.log(x) if self.is_log else x for x in (self.low, value, self.high))
        return self.at((here - low) / (high - low) + generator.choice([-1, 1]) * _PERTURBATION)

    def rounded(self, value: float) -> float:
        """Keeps as many digits as tell a thousand values of the range apart."""
        if self.is_whole:
            value = round(value)
        else:
            size = value if self.is_log else self.high - self.low
            value = round(value, 2 - math.floor(math.log10(size)))
        return min(max(value, self.low), self.high)


Space = Mapping[str, Choices | Range]


def parse_space(assignments: Iterable[str]) -> Space:
    """Reads `KEY=A,B` and `KEY=LOW..HIGH`. The choices are the items of a YAML list."""
    space: dict[str, Choices | Range] = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        if not (key and text.strip(", ")):
            raise InputError(f"--over should be KEY=A,B or KEY=LOW..HIGH, not {assignment!r}")
        if key in space:
            raise InputError(f"--over has {key} twice; give all its values at once, as {key}=A,B")
        ends = re.fullmatch(rf"({_NUMBER})\.\.({_NUMBER})", text.strip())
        values = parse_yaml(f"[{', '.join(ends.groups()) if ends else text}]", f"--over {key}")
        check_overrides({key: values})
        if ends and not -math.inf < values[0] < values[1] < math.inf:
            raise InputError(f"--over {assignment} should go from a lower number to a higher one")
        space[key] = Range(*values) if ends else Choices(values)
    return space
