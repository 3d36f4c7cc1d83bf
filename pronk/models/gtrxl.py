"""A gated transformer with a sliding memory: GTrXL (Parisotto et al. 2020).

The state holds each block's inputs at the last M steps. A step attends to itself and to those of
the M before it that are in its episode, however many steps one call takes, so the learner sees
through the same window as the actor did. As in the paper, no gradient flows into the state.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pronk.config.model import GTrXLConfig
from pronk.data.tensors import Tensors
from pronk.models.layers import orthogonal

_GATE_BIAS = 2.0


class GTrXL(nn.Module):
    """A `Core` that attends to the last `model.gtrxl.memory_steps` steps of the episode."""

    def __init__(self, inputs: int, width: int, config: GTrXLConfig) -> None:
        super().__init__()
        self.width = width
        self._window = window = config.memory_steps
        self.state_shapes = {"memory": (config.layers, window, width), "filled": (window,)}
        self.embedding = (
            nn.Identity() if inputs == width else orthogonal(nn.Linear(inputs, width), 1)
        )
        self.blocks = nn.ModuleList(_Block(width, config) for _ in range(config.layers))

    def forward(self, inputs: Tensor, starts: Tensor, state: Tensors) -> tuple[Tensor, Tensors]:
        steps = len(inputs)
        window = self._window
        keys = torch.arange(-window, steps, device=inputs.device)
        ages = keys[window:, None] - keys  # [T, M + T]
        # Number each key's episode. The memory's episode is 0, and its empty rows get -1.
        episodes = torch.cat([state["filled"].long() - 1, starts.T.cumsum(1)], dim=1)
        same_episode = episodes[:, window:, None] == episodes[:, None]
        masked = ~(same_episode & (ages >= 0) & (ages <= window)).unsqueeze(1)

        features = self.embedding(inputs).transpose(0, 1)
        memories = []
        for block, memory in zip(self.blocks, state["memory"].unbind(1), strict=True):
            seen = torch.cat([memory, _normalized(features)], dim=1)
            memories.append(seen[:, steps:].detach())
            features = block(features, seen, ages.clamp(0, window), masked)
        filled = same_episode[:, -1, steps:].float()
        return features.transpose(0, 1), {"memory": torch.stack(memories, dim=1), "filled": filled}


class _Block(nn.Module):
    """The paper's figure 1, right: normalisation inside each branch, and gates for residuals."""

    def __init__(self, width: int, config: GTrXLConfig) -> None:
        super().__init__()
        self._heads = config.heads
        ages = config.memory_steps + 1
        self.query = orthogonal(nn.Linear(width, width), 1)
        self.key_value = orthogonal(nn.Linear(width, 2 * width, bias=False), 1)
        self.mix = orthogonal(nn.Linear(width, width))
        # Transformer-XL's two terms for relative position, as learned tables. The heads start
        # out with a bias towards recent steps that ranges from strong to none.
        self.age_keys = nn.Parameter(torch.zeros(config.heads, width // config.heads, ages))
        slopes = torch.linspace(1, 0, config.heads).pow(3)
        self.age_bias = nn.Parameter(-slopes[:, None, None] * torch.arange(ages))
        self.feed_forward = nn.Sequential(
            orthogonal(nn.Linear(width, width)),
            nn.ReLU(),
            orthogonal(nn.Linear(width, width)),
            nn.ReLU(),
        )
        self.attention_gate, self.feed_forward_gate = _Gate(width), _Gate(width)

    def forward(self, features: Tensor, seen: Tensor, ages: Tensor, masked: Tensor) -> Tensor:
        """Takes `features` [B, T, D], and `seen` [B, M + T, D]: normalised memory and features."""
        queries = self._by_head(self.query(seen[:, -features.shape[1] :]))
        queries = queries * queries.shape[-1] ** -0.5
        keys, values = map(self._by_head, self.key_value(seen).chunk(2, dim=-1))
        by_age = queries @ self.age_keys + self.age_bias
        scores = queries @ keys.mT + by_age.gather(-1, ages.expand(*by_age.shape[:2], -1, -1))
        attended = scores.masked_fill(masked, -torch.inf).softmax(-1) @ values
        features = self.attention_gate(
            features, self.mix(attended.transpose(1, 2).flatten(2)).relu()
        )
        gated: Tensor = self.feed_forward_gate(features, self.feed_forward(_normalized(features)))
        return gated

    def _by_head(self, vectors: Tensor) -> Tensor:
        split: Tensor = vectors.unflatten(-1, (self._heads, -1))
        return split.transpose(1, 2)


class _Gate(nn.Module):
    """A GRU step in place of a residual sum. Its bias starts it near the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_branch = nn.Linear(width, 3 * width, bias=False)
        self.from_stream = nn.Linear(width, 2 * width)
        self.from_reset = nn.Linear(width, width, bias=False)
        self.from_stream.bias.data = torch.tensor([0, -_GATE_BIAS]).repeat_interleave(width)

    def forward(self, stream: Tensor, branch: Tensor) -> Tensor:
        gates, candidate = self.from_branch(branch).split(2 * stream.shape[-1], dim=-1)
        reset, update = (gates + self.from_stream(stream)).sigmoid().chunk(2, dim=-1)
        return stream.lerp((candidate + self.from_reset(reset * stream)).tanh(), update)


def _normalized(features: Tensor) -> Tensor:
    """Applies layer normalisation with no gain or bias, since a linear layer follows."""
    return functional.layer_norm(features, features.shape[-1:])
