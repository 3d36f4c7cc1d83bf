"""A replay buffer whose samples are whole unrolls, with the recurrent state that they began in."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pronk.algorithms.replay.buffer import Replay, by_unroll, cost_columns, widened
from pronk.config.algo import ReplayConfig
from pronk.data.batch import Batch
from pronk.data.chunk import UNROLL_ID, Column, Shaped, unroll_numbers
from pronk.data.costs import COSTS
from pronk.data.spaces import Array, Spaces
from pronk.data.tensors import Tensors, moved, on_device
from pronk.returns import NStep

_OBSERVATIONS, _STATE = "burn_in/observations/", "burn_in/state/"
_RESET, _IS_THERE = "burn_in/reset", "burn_in/is_there"


class BurnIn(NamedTuple):
    """The unroll that came before each replayed sequence in its environment."""

    observations: Tensors
    """[T, B, ...]. The sequence's own first observation follows them."""
    reset: Tensor
    state: Tensors
    """[B, ...]: the actor's recurrent state at the first of these observations."""
    is_there: Tensor
    """bool [B]: false if the buffer doesn't hold that unroll. The rest then means nothing."""

    @classmethod
    def of(cls, batch: Batch) -> Self | None:
        """Takes it from the extras of a batch that `SequenceReplay.draw` made with burn-in."""

        def under(prefix: str) -> Tensors:
            extras = batch.extras.items()
            return {key.removeprefix(prefix): x for key, x in extras if key.startswith(prefix)}

        if _RESET not in batch.extras:
            return None
        state = {name: x[0] for name, x in under(_STATE).items()}
        return cls(under(_OBSERVATIONS), batch.extras[_RESET], state, batch.extras[_IS_THERE][0])


class SequenceReplay(Replay):
    """All the steps of an unroll share one priority.

    Chunks arrive in any order, so an unroll's predecessor is found by the id that its actor gave.
    """

    def __init__(self, config: ReplayConfig, spaces: Spaces, network: Shaped) -> None:
        self._state_names = [*network.state_shapes]
        self._burns_in = UNROLL_ID in network.extra_shapes
        more = {f"state/{n}": Column(x, np.dtype("f4")) for n, x in network.state_shapes.items()}
        more |= dict.fromkeys(["reset", "valid"], Column((config.unroll_steps,), np.dtype(bool)))
        more |= cost_columns(config, network)
        super().__init__(config, spaces, more | {"numbers": Column((), np.dtype("i8"))})
        self.steps_per_sample = config.unroll_steps

    def draw(
        self, count: int, importance: float, random: np.random.Generator, device: torch.device
    ) -> Batch:
        """Samples `count` unrolls. Their rewards are n-step sums.

        The extras are as in `Replay.draw`, with the `later_rows` to bootstrap from, and a `BurnIn`.
        """
        sample = self._sample(count, importance, random)
        steps = self.steps_per_sample
        slots = sample.slots
        tensor = partial(on_device, device=device)

        def column(values: Array) -> Tensor:
            return tensor(np.ascontiguousarray(values[slots].swapaxes(0, 1)))

        observations, state = self._sequences(slots, steps + 1)
        no = torch.zeros(steps, len(slots), dtype=torch.bool, device=device)
        extras = {
            "discounts": column(self._discounts),
            "later_rows": column(self._later_rows).long(),
            "weights": tensor(np.tile(sample.weights, (steps, 1))),
            "places": tensor(sample.unrolls[None] * steps),
        }
        if COSTS in self._more:
            extras[COSTS] = column(self._more[COSTS])
        if self._burns_in:
            extras |= {name: moved(x, device) for name, x in self._burn_in(slots).items()}
        return Batch(
            observations={name: moved(x, device) for name, x in observations.items()},
            actions={name: tensor(widened(x[slots].T.copy())) for name, x in self._actions.items()},
            log_probs=no.float(),
            rewards=column(self._rewards),
            terminated=no,
            truncated=no,
            reset=torch.from_numpy(self._more["reset"][slots].T.copy()),
            valid=column(self._more["valid"]) if len(sample.own) else no,
            state={name: moved(x, device) for name, x in state.items()},
            return_so_far=no[:1].float(),
            extras=extras,
            share=sample.share(count),
        )

    def set_errors(self, places: Tensor, errors: Tensor, added: int | None = None) -> None:
        firsts = places.cpu().numpy().ravel()
        each, rows = np.nonzero(self._priorities.table[firsts // self.steps_per_sample])
        every_place = torch.from_numpy(firsts[each] + rows)
        super().set_errors(every_place, errors.cpu().flatten()[each], added)

    def _store(self, slots: Array, batch: Batch, ahead: NStep) -> None:
        super()._store(slots, batch, ahead)
        for name, state in batch.state.items():
            self._more[f"state/{name}"][slots] = by_unroll(state)[:, 0]
        self._more["reset"][slots] = by_unroll(batch.reset)
        self._more["valid"][slots] = by_unroll(batch.valid)
        if self._burns_in:
            self._more["numbers"][slots] = unroll_numbers(by_unroll(batch.extras[UNROLL_ID])[:, 0])

    def _sequences(self, slots: Array, rows: int) -> tuple[Tensors, Tensors]:
        """Returns the unrolls' first observations [rows, B, ...], and their state [1, B, ...]."""
        every_row = np.tile(np.arange(rows)[:, None], len(slots))
        state = {
            name: torch.from_numpy(self._more[f"state/{name}"][slots][None])
            for name in self._state_names
        }
        return self._observations_at(slots, every_row), state

    def _burn_in(self, slots: Array) -> Tensors:
        numbers = self._more["numbers"]
        precedes = numbers[: min(self._stored, self._local_capacity)] == numbers[slots, None] - 1
        is_there = precedes.any(axis=1)
        earlier = slots.copy()
        earlier[is_there] = precedes[is_there].argmax(axis=1) if is_there.any() else ()
        observations, state = self._sequences(earlier, self.steps_per_sample)
        return {
            **{_OBSERVATIONS + name: x for name, x in observations.items()},
            **{_STATE + name: x for name, x in state.items()},
            _RESET: torch.from_numpy(self._more["reset"][earlier].T.copy()),
            _IS_THERE: torch.from_numpy(is_there[None]),
        }
