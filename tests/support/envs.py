"""Small environments whose right answers are known."""

import os
import subprocess
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv


class Counter(gymnasium.Env):
    """Shows how many steps the episode has had, in one reused buffer, and pays 1 for each."""

    action_space = Discrete(2)

    def __init__(self, length=5, ending="truncated", width=1):
        self.observation_space = Box(0, np.inf, (width,))
        self.length, self.ending = length, ending
        self.buffer = np.zeros(width, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.t += 1
        over = self.t == self.length
        terminated, truncated = self.ending != "truncated", self.ending != "terminated"
        return self.observe(), self.pay(action), over and terminated, over and truncated, {}

    def observe(self):
        self.buffer[:] = self.t
        return self.buffer

    def pay(self, action):
        return 1.0


class Constant(Counter):
    def observe(self):
        return np.ones(1, np.float32)


class PaysLast(Counter):
    """Pays only for action 1 on the last step."""

    def __init__(self, length):
        super().__init__(length, "terminated")

    def pay(self, action):
        return float(self.t == self.length and action == 1)


class ShortIsSweet(Counter):
    """At random, a short episode with a return of 10 or a long one with none."""

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        self.length = 2 if self.np_random.random() < 0.5 else 40
        return observation, info

    def pay(self, action):
        return 5.0 * (self.length == 2)


class Slow(Counter):
    def __init__(self, seconds, **kwargs):
        super().__init__(**kwargs)
        self.seconds = seconds

    def step(self, action):
        time.sleep(self.seconds)
        return super().step(action)


class Broken(Counter):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def pay(self, action):
        if self.how == "raises":
            raise RuntimeError("the [simulator] fell over")
        return float("nan")


class StartsSimulator(Counter):
    """Starts a process that it never ends, then hangs where no Python signal handler can run."""

    def __init__(self, marker):
        super().__init__()
        self.marker = Path(marker)

    def step(self, action):
        subprocess.Popen(["sleep", "200"])
        self.marker.write_text(str(os.getpid()))
        sum(range(10**11))


class Aim(gymnasium.Env):
    """One step, which pays for an action near 15 + 3 * observation."""

    observation_space = Box(-1, 1, (1,))
    action_space = Box(10, 20, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.uniform(-1, 1, 1)  # float64, where float32 is declared.
        return self.cue, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.cue, -abs(action[0] - 15 - 3 * self.cue[0]), True, False, {}


def _vector(mode):
    return lambda num_envs, **kwargs: SyncVectorEnv(
        [lambda: Counter(**kwargs)] * num_envs, autoreset_mode=mode
    )


gymnasium.register("NextStep-v0", Counter, vector_entry_point=_vector(AutoresetMode.NEXT_STEP))
gymnasium.register("SameStep-v0", Counter, vector_entry_point=_vector(AutoresetMode.SAME_STEP))
