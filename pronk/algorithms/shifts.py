"""Random shifts, which keep a critic from memorising replayed images (Yarats et al. 2021)."""

import torch
from torch import Tensor
from torch.nn import functional


def shifted(images: Tensor, offsets: Tensor, most: int) -> Tensor:
    """Moves each of `images` [B, C, H, W] by its `offsets` [B, 2], of up to `most` pixels each way.

    Zeros fill the edges. In standardised images they stand for the usual background.
    """
    count, channels, height, width = images.shape
    padded = functional.pad(images.movedim(1, 3), (0, 0, most, most, most, most))
    # Each pixel starts a row of this view, so that whole rows are copied at once.
    rows = padded.flatten().unfold(0, width * channels, channels)
    tops = torch.arange(count, device=images.device) * padded.shape[1] + most - offsets[:, 0]
    lines = tops.unsqueeze(1) + torch.arange(height, device=images.device)
    starts = lines * padded.shape[2] + most - offsets[:, 1:]
    return rows.index_select(0, starts.flatten()).view(count, height, width, -1).movedim(3, 1)
