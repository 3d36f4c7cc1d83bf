"""Collects experience: steps the environments with the policy and records chunks."""

import logging
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter

import numpy as np
import torch
from torch import Tensor

from pronk.acting.agent import Agent, Choice
from pronk.config.run import Config
from pronk.data.chunk import TASK, Chunk, Episodes, blank_chunk
from pronk.data.nesting import Parts
from pronk.data.seeds import GlobalStreams
from pronk.data.spaces import Array
from pronk.envs.episodes import EpisodeStats
from pronk.envs.interface import Envs, EnvsRestarted, Step
from pronk.envs.tasks import task_of_each
from pronk.models.precision import encode_in_bfloat16, keep_in_bfloat16, wants_bfloat16
from pronk_actor import metrics
from pronk_actor.final_rows import insert_final_rows, needs_final_row

log = logging.getLogger(__name__)

_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Rollout:
    """Collects consecutive chunks. Episodes and recurrent state carry over from one to the next."""

    def __init__(
        self, config: Config, envs: Envs, env_seeds: Array, action_seed: int, number: int
    ) -> None:
        """Resets the environments and builds the agent. `number` is the actor's unique number."""
        observations, count = envs.reset(env_seeds), len(env_seeds)
        # A user's network may reseed the global generators, which the environments draw from.
        with GlobalStreams().active():
            self.agent = agent = Agent(config, envs.spaces)
        cpu = torch.device("cpu")
        if wants_bfloat16(config.actors.precision, config.model, agent.spaces, cpu):
            encode_in_bfloat16(agent.network, cpu)
            keep_in_bfloat16(agent.network)
        self._envs, self._env_seeds = envs, env_seeds
        self._gamma = config.algo.gamma
        self._generator = torch.Generator().manual_seed(action_seed)
        self._chunk = blank_chunk(agent.spaces, agent.network, config.algo.unroll_steps, count)
        self._has_seen_reward = self._has_seen_success = False
        self._rewards = np.zeros(self._chunk.rewards.shape)  # In float64, for exact returns.
        self._finished = np.zeros_like(self._chunk.valid)
        self._info = np.zeros((*self._finished.shape, len(config.env.metrics) + 1))
        self._tasks = task_of_each(envs.spaces.tasks, count) if envs.spaces.tasks > 1 else None
        # Each environment gets a place in [0, 1), which sets its exploration rate in DQN.
        # Consecutive multiples of the golden ratio are spread evenly, whichever actors are running.
        places = (number * count + np.arange(count)) * _GOLDEN_RATIO % 1
        self._places = torch.tensor(places).float().expand(self._finished.shape)
        self._start_episodes(observations)

    def next_chunk(self) -> tuple[Chunk, Episodes]:
        """Returns the next chunk and the episodes that ended in it.

        The chunk's arrays are reused, so the next call overwrites them.
        """
        while True:
            try:
                return self._next_chunk()
            except EnvsRestarted:
                self._start_episodes(self._envs.reset(self._env_seeds))

    def _start_episodes(self, observations: Parts) -> None:
        count = len(self._env_seeds)
        self._episode_stats, self._return_so_far = EpisodeStats(count), np.zeros(count)
        self._final = np.zeros(count, bool)
        with torch.inference_mode():
            self._inputs, self._state = self.agent.see(observations, ~self._final, None, {})

    def _next_chunk(self) -> tuple[Chunk, Episodes]:
        # The environment may need autograd, so it steps outside inference mode.
        if self._envs.may_use_torch:
            return self._roll_out(torch.inference_mode())
        with torch.inference_mode():  # Entering it at each step would cost CartPole about 4%.
            return self._roll_out(nullcontext())

    def _roll_out(self, inference_mode: AbstractContextManager[None]) -> tuple[Chunk, Episodes]:
        """Fills the chunk, with everything but `envs.step` inside `inference_mode`.

        One block records a step and chooses the next action, to enter the mode only once a step.
        """
        chunk, agent, start = self._chunk, self.agent, perf_counter()
        policies: list[Tensor] = []
        self._inference_seconds = 0.0
        with inference_mode:
            self._write_start()
            noises = agent.network.noise(self._places, self._generator).unbind()
            choice, actions = self._choose(noises[0])
        finals: dict[int, Parts] = {}
        room, extra_rows = len(noises), np.zeros(len(self._final), np.int64)
        for t in range(len(noises)):
            step = self._envs.step(actions)
            with inference_mode:
                policies.append(choice.parameters)
                if step.final_observations:  # Each takes a row too, as final_rows.py explains.
                    finals[t] = self._final_frames(step, choice)
                    extra_rows += needs_final_row(step.terminated, step.truncated, step.reset)
                    room = len(noises) - extra_rows.max()
                self._write_step(t, choice, step)
                if t + 1 >= room:
                    break
                choice, actions = self._choose(noises[t + 1])

        steps = len(policies)
        with inference_mode:
            taken = {name: torch.from_numpy(x[:steps]) for name, x in chunk.actions.items()}
            chunk.log_probs[:steps], extras = agent.network.record(
                torch.stack(policies), taken, self._places[:steps]
            )
            for name, column in chunk.extras.items():
                column[:steps] = self._tasks if name == TASK else extras[name]
        chunk.rewards[:] = self._rewards
        self._warn_if_rewards_vanish()
        episodes = self._finished_episodes(steps)
        if finals:
            insert_final_rows(chunk, steps, finals)
        metrics.STEPS.inc(chunk.steps)
        metrics.INFERENCE.inc(self._inference_seconds)
        metrics.STEPPING.inc(perf_counter() - start - self._inference_seconds)
        return chunk, episodes

    def _choose(self, noise: Tensor) -> tuple[Choice, Parts]:
        before = perf_counter()
        choice = self.agent.choose(self._inputs, self._state, noise, self._final)
        self._inference_seconds += perf_counter() - before
        return choice, self.agent.to_env(choice.sampled)

    def _write_step(self, t: int, choice: Choice, step: Step) -> None:
        chunk = self._chunk
        self._inputs, self._state = self.agent.see(
            step.observations, step.reset, step.rewards, choice.state
        )
        self._final = step.finished > step.reset
        self._write_observations(t)
        for name, actions in chunk.actions.items():
            actions[t] = choice.sampled[name].numpy()
        chunk.terminated[t], chunk.truncated[t] = step.terminated, step.truncated
        chunk.reset[t], chunk.valid[t] = step.reset, step.valid
        self._rewards[t], self._finished[t], self._info[t] = step.rewards, step.finished, step.info

    def _final_frames(self, step: Step, choice: Choice) -> Parts:
        """Applies the observation connectors to a step's final observations."""
        assert step.final_observations
        no_starts, stacked = np.zeros_like(step.reset), self.agent.spaces.stacked
        inputs, _ = self.agent.see(step.final_observations, no_starts, step.rewards, choice.state)
        return {name: (x[:, -1] if name in stacked else x).numpy() for name, x in inputs.items()}

    def _write_start(self) -> None:
        """Records the observation, state and running return that the chunk starts with."""
        chunk = self._chunk
        for name, frames in chunk.observations.items():
            first = self._inputs[name].numpy()
            is_stack = name in self.agent.spaces.stacked
            frames[: -len(chunk.valid)] = first.swapaxes(0, 1) if is_stack else first
        for name, state in chunk.state.items():
            state[0] = self._state["core"][name].numpy()
        chunk.return_so_far[0] = self._return_so_far

    def _write_observations(self, t: int) -> None:
        """Records the observations after step `t`. A frame stack adds only its newest frame."""
        for name, frames in self._chunk.observations.items():
            newest = self._inputs[name].numpy()
            is_stack = name in self.agent.spaces.stacked
            frames[t - len(self._finished)] = newest[:, -1] if is_stack else newest

    def _warn_if_rewards_vanish(self) -> None:
        """Warns if the first rewards are too small for float32, in which the learner works."""
        if not self._has_seen_reward and (largest := np.abs(self._rewards).max()):
            self._has_seen_reward = True
            if largest < np.finfo(np.float32).tiny:
                log.warning(
                    "a reward of %g is zero in float32, so it teaches nothing; scale rewards up",
                    largest,
                )

    def _finished_episodes(self, steps: int) -> Episodes:
        """Updates the running discounted returns, and returns the episodes that have ended."""
        chunk, rewards, valid = self._chunk, self._rewards[:steps], self._chunk.valid[:steps]
        # Each reward's weight in the running discounted return at the end of the chunk. It is zero
        # if the episode has ended since.
        continues = ~(chunk.terminated | chunk.truncated)[:steps][::-1]
        weights = (self._gamma ** np.arange(steps))[:, None] * continues.cumprod(axis=0)
        gained = (np.where(valid, rewards, 0.0)[::-1] * weights).sum(axis=0)
        self._return_so_far = self._gamma * weights[-1] * self._return_so_far + gained

        ended = self._episode_stats.add(rewards, valid, self._finished[:steps], self._info[:steps])
        metrics.EPISODES.inc(len(ended.returns))
        successes = ended.info[:, -1]
        self._has_seen_success = self._has_seen_success or not np.isnan(successes).all()
        return Episodes(
            ended.returns.tolist(),
            ended.lengths.tolist(),
            self._episode_stats.latest_return_mean,
            ended.info[:, :-1].ravel().tolist(),
            (successes > 0).tolist() if self._has_seen_success else (),
            () if self._tasks is None else self._tasks[ended.envs].tolist(),
        )
