"""A trained policy, for use outside training."""

import os
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pronk.algorithms import build_algorithm
from pronk.errors import InputError
from pronk.runs.checkpoints import Checkpoint
from pronk.runs.directory import RunDirectory
from pronk.spaces import Array, action_decoder
from pronk.tensors import assign


def load_policy(run_dir: str | os.PathLike[str], checkpoint: str = "newest") -> "Policy":
    """The policy in a run's `newest`, `best` or named checkpoint. It needs no service."""
    return Policy(RunDirectory(run_dir).checkpoints.load(checkpoint))


class Policy:
    """Acts on the CPU as the run's actors did, by Stable-Baselines3's convention.

    Both methods take one observation or a batch, as the environment gives them (for Atari, ALE's
    preprocessed stack). `state` and `episode_start` mean nothing to a policy without memory.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.config = checkpoint.config
        self.checkpoint = checkpoint.name
        self.observation_space = checkpoint.spaces.observation
        self.action_space = checkpoint.spaces.action
        with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random stream alone.
            self._network = build_algorithm(checkpoint.config, checkpoint.spaces).network
        assign(self._network.state_dict(), checkpoint.network)
        self._decode = action_decoder(self.action_space)
        self._generator: torch.Generator | None = None

    def seed(self, seed: int) -> None:
        """Samples actions from a stream of their own from now on, and not from torch's."""
        self._generator = torch.Generator().manual_seed(seed)

    @torch.inference_mode()
    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
    ) -> tuple[Array, Any]:
        """Returns actions that are ready for `step`, and the state for the next call."""
        batch, single = self._batched(observation)
        policy = self._network.distribution(self._network.policy(batch))
        sampled = policy.mode() if deterministic else policy.sample(self._generator)
        actions = self._decode(sampled.numpy())
        if single:
            # A Discrete action is a number; a Box's is an array even if its shape is ().
            return (actions[0, ...] if sampled.is_floating_point() else actions[0]), None
        return actions, None

    @torch.inference_mode()
    def value(
        self, observation: ArrayLike, state: Any = None, episode_start: ArrayLike | None = None
    ) -> Array:
        """The expected discounted sum of the rewards that the loss saw, so after any clipping."""
        batch, single = self._batched(observation)
        values: Array = self._network.value(batch).numpy()
        return values[0] if single else values

    def _batched(self, observation: ArrayLike) -> tuple[Tensor, bool]:
        space = self.observation_space
        array = np.array(observation, space.dtype, order="C")
        if space.shape not in (array.shape, array.shape[1:]):
            raise InputError(
                f"expected an observation of shape {space.shape} or a batch of them, "
                f"and got shape {array.shape}"
            )
        return torch.from_numpy(array.reshape(-1, *space.shape)), array.shape == space.shape
