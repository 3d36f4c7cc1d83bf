"""Small tasks with graphs, `OneOf`s, parts for the critic alone, costs or held-out levels."""

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, Graph, GraphInstance, OneOf


class Question(gymnasium.Env):
    """Pays 1 for the right answer."""

    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation, self.answer = self.ask(self.np_random)
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action == self.answer), True, False, {}


class NextInRing(Question):
    """Asks for the colour of the node that the marked one points to, in a shuffled ring."""

    observation_space = Graph(Box(0, 1, (2,)), None)

    def ask(self, random):
        order = random.permutation(random.integers(4, 8))
        nodes = np.zeros((len(order), 2), np.float32)
        nodes[:, 0] = random.integers(2, size=len(order))
        nodes[order[0], 1] = 1
        links = np.stack([order, np.roll(order, -1)], axis=1)
        return GraphInstance(nodes, None, links), int(nodes[order[1], 0])


class EitherForm(Question):
    """Gives the answer as a choice, or as the sign of a number."""

    observation_space = OneOf([Discrete(2, start=5), Dict(number=Box(-1, 1, (1,)))])

    def ask(self, random):
        answer, index = random.integers(2, size=2)
        forms = 5 + answer, {"number": np.float32([answer - 0.5])}
        return (index, forms[index]), answer


class Luck(gymnasium.Env):
    """Pays 1 for repeating the cue, plus a large random sum that only the critic is told of."""

    def __init__(self, name="critic", is_box=False):
        self.name = name
        self.observation_space = Dict({"policy": Box(-1, 1, (1,)), name: Box(-50, 50, (1,))})
        self.action_space = Box(-1, 1, (1,)) if is_box else Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.choice([-1, 1])
        self.luck = self.np_random.uniform(-50, 50)
        return self.observe(), {}

    def step(self, action):
        is_right = (np.sum(action) > 0) == (self.cue > 0)
        return self.observe(), is_right + self.luck, True, False, {}

    def observe(self):
        return {"policy": np.float32([self.cue]), self.name: np.float32([self.luck])}


class Throttle(gymnasium.Env):
    """In each of 10 steps, a higher action pays more, and costs `unit` times as much."""

    observation_space = Box(0, 1, (1,))

    def __init__(self, unit=1.0, is_box=False, pay=1):
        self.unit = unit
        self.pay = pay
        self.action_space = Box(0, 1, (1,)) if is_box else Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        level = float(np.sum(action))
        info = {"fuel": self.unit * level**2}
        return np.float32([self.steps / 10]), self.pay * level, False, self.steps == 10, info


class Joined(torch.nn.Module):
    """A user's encoder that reads every part that it is given."""

    def __init__(self, shapes):
        super().__init__()

    def forward(self, inputs):
        return torch.cat([x.flatten(1) for x in inputs.values()], dim=1)
