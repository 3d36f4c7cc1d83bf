"""Environments in the forms that users bring them."""

import signal
import sqlite3
import time

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Sequence, Text
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv


class Counter(gymnasium.Env):
    """Observes [copy, episode, step] in one reused buffer. Odd copies terminate in odd episodes."""

    observation_space = Box(0, 1e6, (3,))
    action_space = Discrete(2)

    def __init__(self, env_index=0):
        self.seen, self.length = np.float32([env_index, -1, 0]), 2 + 3 * env_index

    def reset(self, *, seed=None, options=None):
        self.seen[1:] = self.seen[1] + 1, 0
        return self.seen, {"stats": {"step": -1}}

    def step(self, action):
        self.seen[2] += 1
        copy, episode, step = self.seen.tolist()
        is_over = step == self.length
        terminated = is_over and bool(copy % 2 and episode % 2)
        info = {"stats": {"step": step}} | ({"is_success": True} if terminated else {})
        return self.seen, step, terminated, is_over and not terminated, info


def counters(num_envs, mode):
    makers = [lambda i=i: Counter(i) for i in range(num_envs)]
    return SyncVectorEnv(makers, autoreset_mode=AutoresetMode(mode))


class OwnCounters(VectorEnv):
    """Resets in the same step without declaring it, and gives `final_obs` as one array."""

    single_observation_space, single_action_space = Counter.observation_space, Counter.action_space

    def __init__(self, num_envs, gives_finals=True):
        self.num_envs, self.gives_finals = num_envs, gives_finals
        self.metadata = {} if gives_finals else {"autoreset_mode": "SameStep"}
        self.seen = np.zeros((num_envs, 3), np.float32)

    def reset(self, *, seed=None, options=None):
        self.seen[:, 0] = np.arange(self.num_envs)
        return self.seen, {}

    def step(self, actions):
        self.seen[:, 2] += 1
        copy, episode, step = self.seen.T.copy()
        is_over = step == 2 + 3 * copy
        terminated = is_over & (copy * episode % 2 == 1)
        info = {"final_obs": self.seen.copy()} if self.gives_finals else {}
        info |= {"stats": {"step": step}, "is_success": terminated}
        self.seen[is_over, 1] += 1
        self.seen[is_over, 2] = 0
        return self.seen, step, terminated, is_over & ~terminated, info


def cartpoles(num_envs, **kwargs):
    makers = [lambda: gymnasium.make("CartPole-v1", max_episode_steps=30, **kwargs)] * num_envs
    return AsyncVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP)


class Waits(Counter):
    """Sleeps in each step. Its database works only on the thread that made it."""

    running = most_running = 0

    def __init__(self, env_index=0, uses_signals=False):
        super().__init__(env_index % 4)
        self.database, self.uses_signals = sqlite3.connect(":memory:"), uses_signals

    def step(self, action):
        self.database.execute("select 1")
        if self.uses_signals:
            signal.signal(signal.SIGUSR1, signal.getsignal(signal.SIGUSR1))
        Waits.running += 1
        Waits.most_running = max(Waits.most_running, Waits.running)
        time.sleep(0.01)
        Waits.running -= 1
        return super().step(action)

    def close(self):
        self.database.close()


class Question(gymnasium.Env):
    """Episodes of one step, which pay `scale` for the answer that the observation implies."""

    action_space = Discrete(4)

    def __init__(self, scale=1.0):
        self.scale = scale

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(4))
        self.seen = self.ask(self.answer, self.np_random)
        return self.seen, {}

    def step(self, action):
        is_right = action == self.answer
        return self.seen, self.scale * is_right, True, False, {"is_success": is_right}


class Instruction(Question):
    """Names two directions, so only the order of the words tells which is meant."""

    observation_space = Dict(words=Text(60), noise=Box(0, 1, (2,)))
    DIRECTIONS = "north", "south", "east", "west"

    def ask(self, answer, random):
        other = (answer + random.integers(1, 4)) % 4
        start = random.choice(["", "please ", "now, émile, ", "if you can "])
        words = f"{start}go {self.DIRECTIONS[answer]} and not {self.DIRECTIONS[other]}"
        return {"words": words, "noise": random.random(2, np.float32)}


class Largest(Question):
    """The answer is the kind of the largest of up to `most` entities."""

    observation_space = Sequence(Dict(kind=Discrete(4, start=1), size=Box(0, 100, ())))

    def __init__(self, most=6):
        super().__init__()
        self.most = most

    def ask(self, answer, random):
        sizes = [*random.uniform(0, 50, random.integers(self.most)), random.uniform(70, 100)]
        kinds = [*random.integers(4, size=len(sizes) - 1), answer]
        order = random.permutation(len(sizes))
        return tuple({"kind": kinds[i] + 1, "size": np.float32(sizes[i])} for i in order)


class Tile(Question):
    """The answer is the centre's code modulo 4, which its size says nothing about."""

    observation_space = Box(0, 255, (3, 3), np.uint8)

    def ask(self, answer, random):
        grid = random.integers(12, size=(3, 3), dtype=np.uint8)
        grid[1, 1] = answer + 4 * random.integers(3)
        return grid


class Cue(Question):
    """Each `side` shows the answer in its own features, and reads them differently."""

    observation_space = Box(0, 1, (8,))

    def __init__(self, side=0, scale=1.0):
        super().__init__(scale)
        self.side = side

    def ask(self, answer, random):
        return np.eye(8, dtype=np.float32)[4 * self.side + (answer + self.side) % 4]


class Screen(gymnasium.Env):
    action_space = Discrete(2)

    def __init__(self, shape):
        self.observation_space = Box(0, 255, shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}
