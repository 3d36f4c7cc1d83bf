"""Serialises each version of the weights in the form that `learner.publish_precision` names."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import dropwhile

import safetensors.numpy
import torch

from pronk.data.spaces import Array
from pronk.models.weights import halved, is_matrix
from pronk.runtime.metrics import timed
from pronk.v1.version_pb2 import Version
from pronk.v1.weights_service_pb2 import Difference, Piece
from pronk.wire.differences import Grid, encode_increments, round_to_grid
from pronk.wire.versions import MAX_DIFFERENCES, join_blob, split_blob
from pronk_learner.state import metrics

# Smaller matrices stay exact. They add few bytes, and include the heads, where errors matter most.
_MIN_ELEMENTS_TO_ROUND = 2**14
_MOST_BYTES_IN_A_GRANT = 2**17


class Packed:
    """One version, with the latest differences that lead to it, oldest first."""

    def __init__(
        self,
        version: Version,
        exact: Mapping[str, Array],
        grids: Mapping[str, Grid],
        chain: Sequence[list[Piece]],
    ) -> None:
        self.version, self.grids, self.chain = version, grids, chain
        self._exact = exact
        self._blob = [] if chain else self._serialize()  # With differences, few need a blob.
        self._serializing = asyncio.Lock()

    @property
    def small_blob(self) -> bytes:
        """The weights as safetensors if they are small enough to go with a grant, or else empty."""
        is_small = self._blob and self._blob[0].total_bytes <= _MOST_BYTES_IN_A_GRANT
        return join_blob(self._blob) if is_small and not self.grids else b""

    async def blob(self) -> list[Piece]:
        async with self._serializing:
            if not self._blob:
                with timed(metrics.PACKING_WEIGHTS):
                    self._blob = await asyncio.to_thread(self._serialize)
        return self._blob

    def differences_from(self, base: Version) -> list[list[Piece]]:
        """Returns the differences that lead from `base` to this version, or [] if some are gone."""
        return list(dropwhile(lambda pieces: pieces[0].base != base, self.chain))

    def _serialize(self) -> list[Piece]:
        return split_blob(self.version, _save(self._exact, self.grids))


class Packer:
    """Packs the versions of one incarnation, in order."""

    def __init__(self, precision: str) -> None:
        self._precision = precision
        self._last: Packed | None = None

    def pack(self, version: Version, arrays: Mapping[str, Array]) -> Packed:
        if self._precision != "rounded":
            return Packed(
                version, halved(arrays) if self._precision == "float16" else arrays, {}, ()
            )
        last = self._last
        if last and last.version == version:  # Differences need each version to have one value.
            return last
        old = last.grids if last else {}
        grids = {
            name: grid
            for name, x in arrays.items()
            if is_matrix(name, x) and x.size >= _MIN_ELEMENTS_TO_ROUND
            if (grid := round_to_grid(x, old.get(name)))
        }
        exact = {name: x for name, x in arrays.items() if name not in grids}
        increments = {
            name: found
            for name in grids.keys() & old.keys()
            if (found := encode_increments(old[name], grids[name]))
        }
        chain = []
        if last and increments:
            replaced = _save(exact, {n: x for n, x in grids.items() if n not in increments})
            body = Difference(replaced=replaced, increments=increments).SerializeToString()
            chain = [*last.chain, split_blob(version, body, last.version)][-MAX_DIFFERENCES:]
        self._last = Packed(version, exact, grids, chain)
        return self._last


def _save(exact: Mapping[str, Array], grids: Mapping[str, Grid]) -> bytes:
    """Serialises tensors, with rounded matrices in float16 where that loses nothing."""
    rounded = {
        name: torch.from_numpy(grid.values()).half().numpy()
        if grid.fits_float16()
        else grid.values()
        for name, grid in grids.items()
    }
    return safetensors.numpy.save({**exact, **rounded})
