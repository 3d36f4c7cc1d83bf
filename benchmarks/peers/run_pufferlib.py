"""PufferLib 3.0's trainer and its settings, with an LSTM, on Gymnasium's vector CartPole."""

import json
import os
import sys
import time
from collections import deque
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np
import pufferlib
import torch
from pufferlib import models, pufferl


class CartPoles(pufferlib.PufferEnv):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self._envs = gymnasium.make_vec("CartPole-v1", count, "vector_entry_point")
        self.single_observation_space = self._envs.single_observation_space
        self.single_action_space = self._envs.single_action_space
        self.num_agents = self.agents_per_batch = count
        super().__init__()
        self._running = np.zeros(count)
        self.returns = deque[float](maxlen=count)

    def reset(self, seed: int | None = None) -> Any:
        self.observations[:] = self._envs.reset(seed=seed)[0]
        return self.observations, []

    def step(self, actions: Any) -> Any:
        results = self.observations, self.rewards, self.terminals, self.truncations
        for buffer, values in zip(results, self._envs.step(actions), strict=False):
            buffer[:] = values
        self.terminals |= self.truncations  # Its trainer reads only this flag.
        self._running += self.rewards
        self.returns.extend(self._running[self.terminals])
        self._running[self.terminals] = 0
        return *results, []


def main(seed: int, steps: int, envs: int, threads: int) -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(seed)
    pufferl.ADVANTAGE_CUDA = False
    pufferl.PuffeRL.print_dashboard = lambda *_, **__: None
    settings = pufferl.load_config("puffer_cartpole")["train"]
    settings |= {"env": "cartpole", "device": "cpu", "seed": seed, "use_rnn": True}
    settings |= {"minibatch_size": 2048, "bptt_horizon": 64, "total_timesteps": 10 * steps}
    games = CartPoles(envs)
    trainer = pufferl.PuffeRL(settings, games, models.LSTMWrapper(games, models.Default(games)))
    curve = []
    while trainer.global_step < steps:
        trainer.evaluate()
        trainer.train()
        curve.append([time.monotonic(), trainer.global_step, fmean(games.returns)])
    print(f"<outcome {json.dumps({'curve': curve})}>", flush=True)
    os._exit(0)  # A thread of its dashboard would keep the process alive.


if __name__ == "__main__":
    main(**json.loads(sys.argv.pop()))
