"""Fixed encodings of whole numbers as features: choices, grids of tile codes, and text."""

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.nn import functional

from pronk.accel.layers import summed_embeddings
from pronk.data.layouts import MAX_CODES, Layout, code_count, fits_one_hots
from pronk.data.spaces import Leaf, value_range

_PRIME = 1_000_003
_POSITIONED_CHARACTERS = 32
_FIRST_IDEOGRAPH = 0x2E80


class OneHot(nn.Module):
    """Encodes values [B, ...] as the concatenated one-hots [B, `width`] of their elements."""

    offsets: Tensor

    def __init__(self, leaf: Leaf, from_zero: bool = False) -> None:
        """`from_zero` is for values that ignore the space's `start`, as sampled actions do."""
        super().__init__()
        start, counts = (torch.tensor(x).flatten() for x in value_range(leaf))
        self.width = int(counts.sum())
        offsets = counts.cumsum(0) - counts - (0 if from_zero else start)
        self.register_buffer("offsets", offsets, persistent=False)

    def forward(self, choices: Tensor) -> Tensor:
        indexes = choices.reshape(-1, len(self.offsets)).long() + self.offsets
        zeros = torch.zeros(indexes.shape[0], self.width, device=indexes.device)
        return zeros.scatter_(1, indexes, 1.0)


class TileCodes(nn.Module):
    """Maps grids [B, ...] to features [B, ..., F] for each cell. It has nothing to train.

    A cell's features are one-hots if the space allows only a few codes. Otherwise one-hots would
    be too wide, so each code has a fixed random vector, and a cell sums those of its channels. Its
    scaled values follow, in case the grid is really a tiny image.
    """

    table: Tensor
    offsets: Tensor

    def __init__(self, box: Box, layout: Layout) -> None:
        super().__init__()
        self._channel_axis = 1 + layout.axes.find("C")  # 0 if there is none.
        channels = box.shape[self._channel_axis - 1] if self._channel_axis else 1
        self._low = int(box.low.min())
        codes = code_count(box)
        self._width = layout.shape[-1]
        # NumPy promises that RandomState's stream never changes, so checkpoints needn't hold this.
        signs = np.random.RandomState(0).randint(2, size=(channels, MAX_CODES, self._width)) - 0.5
        table = torch.tensor(signs / channels**0.5, dtype=torch.float32)
        if fits_one_hots(channels, codes):  # A code beyond the space's bounds keeps its vector.
            table[:, :codes] = torch.eye(self._width).view(channels, codes, -1)
        else:
            values = torch.arange(MAX_CODES) / (codes - 1)
            table[..., -channels:] = values[:, None] * torch.eye(channels)[:, None]
        self.register_buffer("table", table.flatten(0, 1), persistent=False)
        self.register_buffer("offsets", MAX_CODES * torch.arange(channels), persistent=False)

    def forward(self, grids: Tensor) -> Tensor:
        cells = grids.movedim(self._channel_axis, -1) if self._channel_axis else grids.unsqueeze(-1)
        rows = ((cells.long() - self._low) & (MAX_CODES - 1)) + self.offsets
        return summed_embeddings(rows, self.table)


class TextFeatures(nn.Module):
    """Maps code points [B, L] to counts [B, `width`] of hashed features. It has nothing to train.

    Hashing needs no vocabulary, and exports to ONNX.

    The features are the words, pairs of neighbouring words, and words with their positions, so word
    order counts. The first characters with their positions serve text that isn't made of words. A
    word is a run of letters, or any other single character that isn't a space.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self._width = width

    def forward(self, text: Tensor) -> Tensor:
        characters = text.long()
        positions = torch.arange(1, text.shape[1] + 1, device=text.device)
        words, is_word = _words(characters, positions)
        first = characters[:, :_POSITIONED_CHARACTERS]
        features = (
            (words, is_word),
            (words + 7919 * _previous(words) + 1, is_word),
            (words + 104_729 * positions, is_word),
            (first + 611_953 * positions[:_POSITIONED_CHARACTERS], 0.5 * (first > 0)),
        )
        counts = torch.zeros(text.shape[0], self._width, device=text.device)
        for keys, weights in features:
            counts = counts.scatter_add(1, _hashed(keys) % self._width, weights.float())
        return counts


def _words(characters: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """Returns a hash [B, L] of each word in turn, and whether there is a word in that place."""
    is_letter = (
        ((characters >= ord("a")) & (characters <= ord("z")))
        | ((characters >= ord("A")) & (characters <= ord("Z")))
        | ((characters >= ord("À")) & (characters < _FIRST_IDEOGRAPH))
    )
    letter_before = _previous(characters * is_letter) * is_letter
    is_visible = characters > ord(" ")
    numbers = (is_visible & (letter_before == 0)).long().cumsum(1)
    pairs = _hashed(characters + 1009 * letter_before) * is_visible
    words = torch.zeros_like(characters).scatter_add(1, (numbers - 1).clamp(min=0), pairs)
    return words, positions <= numbers[:, -1:]


def _previous(values: Tensor) -> Tensor:
    return functional.pad(values, (1, 0))[:, :-1]


def _hashed(keys: Tensor) -> Tensor:
    keys = keys % _PRIME
    return (keys * (keys + 40_503) * 7411 + 12_345) % _PRIME
