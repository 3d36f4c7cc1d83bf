"""Coherent exploration, in which an environment keeps its noise for several steps."""

import math

import torch
from torch import Tensor


def held(fresh: Tensor, places: Tensor, steps: int, generator: torch.Generator | None) -> Tensor:
    """Repeats rows of the noise `fresh` [T, N, K], for `steps ** (1 - place)` steps on average.

    `places` is [T, N]. If it is [N], there is only one step, and nothing is repeated.
    """
    if places.ndim < 2 or steps == 1:
        return fresh
    chances = ((places - 1) * math.log(steps)).exp()
    redraws = (torch.rand(places.shape, generator=generator) < chances).long()
    rows = redraws.cumsum(0) - redraws[:1]
    return fresh.gather(0, rows.unsqueeze(-1).expand_as(fresh))
