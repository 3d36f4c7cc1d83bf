"""Encodes text with the hashing trick, which needs no vocabulary and exports to ONNX."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_PRIME = 1_000_003
_POSITIONED_CHARACTERS = 32
_FIRST_IDEOGRAPH = 0x2E80


class TextFeatures(nn.Module):
    """Maps code points [B, L] to counts [B, `width`] of hashed features. It has nothing to train.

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
