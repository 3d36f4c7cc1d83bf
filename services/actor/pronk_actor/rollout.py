"""Steps environments with a network, a chunk at a time."""

from time import perf_counter

import numpy as np
import torch

from pronk.chunk import Chunk, Episodes, chunk_layout
from pronk.envs.interface import Envs
from pronk.envs.tally import EpisodeTally
from pronk.models.actor_critic import ActorCritic
from pronk.spaces import Array, action_decoder
from pronk_actor import metrics


class Rollout:
    """Each chunk starts on the observation that the one before ended on."""

    def __init__(
        self, envs: Envs, network: ActorCritic, steps: int, env_seeds: Array, action_seed: int
    ) -> None:
        self._envs = envs
        self._network = network
        self._generator = torch.Generator().manual_seed(action_seed)
        self._decode = action_decoder(envs.spaces.action)
        self._tally = EpisodeTally(len(env_seeds))
        layout = chunk_layout(envs.spaces, steps, len(env_seeds))
        self._chunk = Chunk(**{name: np.zeros(*column) for name, column in layout.items()})
        self._rewards = np.zeros(self._chunk.rewards.shape)  # In float64, for exact returns.
        self._finished = np.zeros_like(self._chunk.valid)
        self._observations = envs.reset(env_seeds)

    @torch.inference_mode()
    def next_chunk(self) -> tuple[Chunk, Episodes]:
        """The next call overwrites the chunk's arrays."""
        chunk, network, stacked = self._chunk, self._network, self._envs.spaces.stacked
        steps = len(chunk.valid)
        first, later = chunk.observations[:-steps], chunk.observations[-steps:]
        first[:] = self._observations.swapaxes(0, 1) if stacked else self._observations

        policies, inference, start = [], 0.0, perf_counter()
        for t in range(steps):
            before = perf_counter()
            observations = self._observations if stacked else chunk.observations[t]
            policies.append(network.policy(torch.from_numpy(observations)))
            actions = network.distribution(policies[t]).sample(self._generator).numpy()
            inference += perf_counter() - before

            step = self._envs.step(self._decode(actions))
            self._observations = step.observations
            later[t] = step.observations[:, -1] if stacked else step.observations
            chunk.actions[t] = actions
            chunk.terminated[t], chunk.truncated[t] = step.terminated, step.truncated
            chunk.reset[t], chunk.valid[t] = step.reset, step.valid
            self._rewards[t], self._finished[t] = step.rewards, step.finished

        policy = network.distribution(torch.stack(policies))
        chunk.log_probs[:] = policy.log_prob(torch.from_numpy(chunk.actions)).numpy()
        chunk.rewards[:] = self._rewards
        ended = self._tally.add(self._rewards, chunk.valid, self._finished)

        metrics.INFERENCE.inc(inference)
        metrics.STEPPING.inc(perf_counter() - start - inference)
        metrics.STEPS.inc(chunk.steps)
        metrics.EPISODES.inc(len(ended.returns))
        latest = self._tally.latest_return_mean
        return chunk, Episodes(ended.returns.tolist(), ended.lengths.tolist(), latest)
