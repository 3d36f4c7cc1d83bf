"""Small environments whose right answers are known."""

import copy
import ctypes
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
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
        if self.how == "segfault":
            ctypes.string_at(0)
        return float("nan")


class FailsLate(Counter):
    """Its first episode ends after 20 steps, and the reset that follows goes wrong."""

    def __init__(self, how):
        super().__init__(20, "terminated")
        self.how, self.resets = how, 0

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        self.resets += 1
        if self.resets > 1 and self.how == "segfault":
            ctypes.string_at(0)
        if self.resets > 1 and self.how == "raises":
            raise RuntimeError("no second episode")
        return observation * (np.nan if self.resets > 1 else 1), info


class Seeded(Counter):
    """Leaves a file with its seed's name, and fails if another has had that seed."""

    def __init__(self, folder):
        super().__init__(length=40)
        self.folder, self.actions = Path(folder), ""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.file = self.folder / str(seed)
            self.file.touch(exist_ok=False)
        return super().reset(seed=seed)

    def pay(self, action):
        self.actions += str(action)
        if len(self.actions) == 40:
            self.file.write_text(self.actions)
        return 0.0


class StartsSimulator(Counter):
    """Starts a process that it never ends, then hangs where no Python signal handler can run."""

    def __init__(self, marker):
        super().__init__()
        self.marker = Path(marker)

    def step(self, action):
        subprocess.Popen(["sleep", "200"])
        self.marker.write_text(str(os.getpid()))
        sum(range(10**11))


class OneStep(gymnasium.Env):
    """Pays 1 for any action, and then ends in the way that `ending` names."""

    observation_space = action_space = Box(-1, 1, (1,))

    def __init__(self, ending):
        self.flags = ending == "terminated", ending == "truncated"

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 1.0, *self.flags, {}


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


class Bright(gymnasium.Env):
    """One step, which pays for naming the quarter of a noisy picture that has a bright spot."""

    observation_space = Box(0, 255, (24, 24, 3), np.uint8)
    action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.picture = self.np_random.integers(100, size=(24, 24, 3), dtype=np.uint8)
        self.quarter = self.np_random.integers(4)
        top, left = 12 * np.array(divmod(self.quarter, 2)) + self.np_random.integers(8, size=2)
        self.picture[top : top + 4, left : left + 4] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.quarter), True, False, {}


class Spot(Bright):
    """Pays for pointing at that quarter. Without looking, the best is -1."""

    action_space = Box(-1, 1, (2,))

    def step(self, action):
        wanted = 2 * np.array(divmod(self.quarter, 2)) - 1
        return self.picture, -np.square(action - wanted).mean(), True, False, {}


class Anything(gymnasium.Env):
    """Samples any observation space, checks its actions, and keeps a record of both."""

    def __init__(self, observation_space, action_space, untidy=False):
        self.observation_space, self.action_space = observation_space, action_space
        self.source, self.untidy = copy.deepcopy(observation_space), untidy
        self.given, self.taken, self.buffers = [], [], {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.source.seed(seed)
        elif self.terminated:
            self.given.pop()  # No one needs a termination's final observation.
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.taken.append(action)
        self.terminated, truncated = self.np_random.random(2) < 0.15
        return self.observe(), self.np_random.normal(), self.terminated, truncated, {}

    def observe(self):
        self.given.append(self.source.sample())
        return self.mess(self.given[-1]) if self.untidy else self.given[-1]

    def mess(self, value, path=()):
        """With keys in a new order each time, lists for tuples, and reused float64 buffers."""
        if isinstance(value, dict):
            keys = random.sample(list(value), len(value))
            return {key: self.mess(value[key], (*path, key)) for key in keys}
        if isinstance(value, tuple):
            return [self.mess(inner, (*path, i)) for i, inner in enumerate(value)]
        if value.dtype != np.float32:
            return value
        buffer = self.buffers.setdefault(path, np.zeros(value.shape))
        buffer[...] = value
        return buffer


class Masked(Counter):
    """Allows `legal` random actions, and none at all once it is over."""

    def __init__(self, actions=6, legal=2, where="info"):
        super().__init__()
        self.action_space, self.legal, self.where = Discrete(actions), legal, where
        if where == "observation":
            self.observation_space = Dict(
                t=self.observation_space, action_mask=MultiBinary(actions)
            )

    def reset(self, *, seed=None, options=None):
        return self.add_mask(*super().reset(seed=seed))

    def step(self, action):
        assert self.mask[action]
        observation, *rest, info = super().step(action)
        observation, info = self.add_mask(observation, info)
        return observation, *rest, info

    def add_mask(self, observation, info):
        legal = self.legal * (self.t < self.length)
        self.mask = (self.np_random.permutation(self.action_space.n) < legal).astype(np.int8)
        if self.where == "info":
            return observation, {"action_mask": self.mask}
        return {"t": observation, "action_mask": self.mask}, info


class Reports(Counter):
    """Its `info` has `t` on every step, and a flag only on the last step of every other episode."""

    episodes = 0

    def step(self, action):
        *outcome, _ = super().step(action)
        self.episodes += self.t == self.length
        flag = {"won [%]": True} if self.t == self.length and self.episodes % 2 else {}
        return *outcome, {"t": self.t, "down": -self.t, "sum": self.t, "mean": self.t, **flag}


class Licensed(Counter):
    """Holds a file of its index's name while it is open, and fails if another has that."""

    def __init__(self, folder, env_index, hangs_in=None):
        super().__init__()
        self.licence, self.hangs_in = Path(folder, str(env_index)), hangs_in
        self.licence.touch(exist_ok=False)

    def pay(self, action):
        if self.hangs_in == "step":
            time.sleep(200)
        if self.hangs_in == "a channel's close":
            sys.modules["grpc"]._channel.Channel.close = lambda _: time.sleep(200)
        if self.hangs_in == "native code":
            sum(range(10**11))
        return 1.0

    def observe(self):
        if self.hangs_in == "reset":
            time.sleep(200)
        return super().observe()

    def close(self):
        self.licence.unlink()


class Paints(Counter):
    """Each frame is a grey of 40 times the step, with odd sides."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None, frame_shape=(15, 21, 3), **kwargs):
        super().__init__(**kwargs)
        self.render_mode, self.frame_shape = render_mode, frame_shape

    def render(self):
        return np.full(self.frame_shape, 40 * self.t, np.uint8) if self.render_mode else None


def _vector(kind, mode=AutoresetMode.NEXT_STEP):
    return lambda num_envs, **kwargs: SyncVectorEnv(
        [lambda: kind(**kwargs)] * num_envs, autoreset_mode=mode
    )


gymnasium.register("NextStep-v0", Counter, vector_entry_point=_vector(Counter))
gymnasium.register("SameStep-v0", Counter, vector_entry_point=_vector(Counter, "SameStep"))
gymnasium.register("Masked-v0", Masked, vector_entry_point=_vector(Masked))
gymnasium.register("Reports-v0", Reports, vector_entry_point=_vector(Reports))
