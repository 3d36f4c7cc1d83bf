"""PettingZoo environments whose every step can be worked out by hand."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv


class Comings(ParallelEnv):
    """Five steps of reward 1. a_1 dies at step 2 with a reward of 10, and a_2 joins at step 3.

    An observation is the step's number and the agent's. The others are truncated at the end.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    possible_agents = ("a_0", "a_1", "a_2")
    pay = 1.0

    def __init__(self, render_mode=None, flags_deaths=True):
        self.render_mode, self.flags_deaths = render_mode, flags_deaths

    def observation_space(self, agent):
        return Box(0, 9, (2,))

    def action_space(self, agent):
        return Discrete(3, start=5)

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["a_0", "a_1"]
        return self._observations(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert [*actions] == self.agents
        assert all(self.action_space(agent).contains(x) for agent, x in actions.items())
        self.t += 1
        present = self.agents + ["a_2"] * (self.t == 3)
        terminated = {agent: agent == "a_1" and self.t == 2 for agent in present}
        truncated = dict.fromkeys(present, self.t == 5)
        rewards = {agent: 10 if terminated[agent] else self.pay for agent in actions}
        self.agents = [x for x in present if not (terminated[x] or truncated[x])]
        infos = {agent: {"t": self.t} for agent in present}
        flags = terminated if self.flags_deaths else {}
        return self._observations(present), rewards, flags, truncated, infos

    def state(self):
        return np.array([100 + self.t])

    def render(self):
        return np.full((8, 8, 3), 40 * self.t, np.uint8)

    def _observations(self, agents):
        return {agent: np.array([self.t, int(agent[-1])], np.float32) for agent in agents}


class _TwoPlayers(AECEnv):
    metadata = {}  # noqa: RUF012
    possible_agents = ("player_0", "player_1")

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.moves = [*self.possible_agents], "player_0", 0
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        self.moves += 1
        self.agent_selection, self._cumulative_rewards[mover] = self.agents[self.moves % 2], 0
        self.rewards[mover], self.rewards[self.agent_selection] = self.move(action)
        return self._accumulate_rewards()


class Turns(_TwoPlayers):
    """Five moves, each of which pays 1 to its mover and 10 to the other. All see the count."""

    def __init__(self, ending="terminations"):
        self.ending = ending

    def observation_space(self, agent):
        return Box(0, 9, (1,))

    def action_space(self, agent):
        return Box(-1, 1, (2,))

    def observe(self, agent):
        return np.array([self.moves], np.float32)

    def move(self, action):
        setattr(self, self.ending, dict.fromkeys(self.agents, self.moves == 5))
        return 1, 10


class Lingering(Turns):
    """It never removes the agents that are done."""

    def _was_dead_step(self, action):
        pass


class Nim(_TwoPlayers):
    """Players take 1 to 3 of 9 stones, and whoever takes the last wins. The mask is in `info`."""

    def observation_space(self, agent):
        return Discrete(10)

    def action_space(self, agent):
        return Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        super().reset()
        self._leave(9)

    def observe(self, agent):
        return self.stones

    def move(self, action):
        assert 1 <= action <= min(3, self.stones)
        self._leave(self.stones - action)
        return (0, 0) if self.stones else (1, -1)

    def _leave(self, stones):
        self.stones, mask = stones, (np.arange(3) < stones).astype(np.int8)
        self.infos = {agent: {"action_mask": mask} for agent in self.agents}
        self.terminations = dict.fromkeys(self.agents, not stones)


def perfect_nim(observation, info):
    return observation % 4 or 1


def takes_one(observation, info):
    return 1


class Signal(ParallelEnv):
    """A speaker sees one of 3 goals and says one of 4 words. Then a listener must pick the goal."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("speaker_0", "listener_0")

    def observation_space(self, agent):
        return Discrete(3, start=1) if agent == "speaker_0" else Box(0, 1, (4,))

    def action_space(self, agent):
        return Discrete(4 if agent == "speaker_0" else 3)

    def reset(self, seed=None, options=None):
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.goal, self.heard = int(self.random.integers(3)), np.zeros(4, np.float32)
        self.agents = [*self.possible_agents]
        return self._observations(), {}

    def step(self, actions):
        is_over, agents = bool(self.heard.any()), self.agents
        reward = float(is_over and actions["listener_0"] == self.goal)
        self.heard, self.agents = np.eye(4)[actions["speaker_0"]], [] if is_over else agents
        each = (dict.fromkeys(agents, x) for x in (reward, is_over, False, {}))
        return self._observations(), *each

    def state(self):
        return np.eye(3)[self.goal]

    def _observations(self):
        return {"speaker_0": self.goal + 1, "listener_0": self.heard}


class Pairs(ParallelEnv):
    """One round of matching pennies, with partners opposite each other. It has no metadata."""

    possible_agents = ("north", "east", "south", "west")

    def observation_space(self, agent):
        return Discrete(1)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = [*self.possible_agents]
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self.agents, prize = [], (-1) ** sum(actions.values())
        return {}, dict(zip(actions, [prize, -prize] * 2, strict=True)), {}, {}, {}


class StateOfTheLiving(Comings):
    def state(self):
        return np.array([100 + self.t + 0 * len(self.agents[0])])


class Martyr(Comings):
    """At the end, the dead a_1 is paid 100 too."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, rewards | ({"a_1": 100} if self.t == 5 else {}), *rest


class Matrix(ParallelEnv):
    """One round of a game with two actions each, in which both agents see nothing."""

    def __init__(self, payoffs, names=("player_0", "player_1")):
        self.payoffs, self.possible_agents = payoffs, names

    def observation_space(self, agent):
        return Discrete(1)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = [*self.possible_agents]
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self.agents = []
        first, second = actions.values()
        return {}, dict(zip(actions, self.payoffs[first][second], strict=True)), {}, {}, {}


class Crowd(ParallelEnv):
    """Twelve agents see one signal, which counts the moves up to `signals` and starts again."""

    def __init__(self, signals, moves):
        self.signals, self.moves = signals, moves
        self.possible_agents = [f"player_{i}" for i in range(12)]

    def observation_space(self, agent):
        return Discrete(self.signals)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.move = [*self.possible_agents], 0
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self.move += 1
        if self.move == self.moves:
            self.agents = []
        seen = dict.fromkeys(self.agents, self.move % self.signals)
        return seen, dict.fromkeys(actions, 0.0), {}, {}, {}


class NeverAccumulates(Turns):
    def _accumulate_rewards(self):
        pass


class NeverClears(Turns):
    def step(self, action):
        mover = self.agent_selection
        before = self._cumulative_rewards[mover]
        super().step(action)
        self._cumulative_rewards[mover] += before


class EndsAtOnce(Nim):
    """It empties `agents` with the last move, and leaves no turns in which to be paid."""

    def step(self, action):
        super().step(action)
        self.agents = self.agents if self.stones else []


class EndsAsInRLlib(Comings):
    def step(self, actions):
        observations, rewards, *_ = super().step(actions)
        return observations, rewards, {"__all__": True}, {}, {}
