"""A small maze with a Dict observation, an action mask and a success flag."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])


class Maze(gymnasium.Env):
    """Walk to the goal. The mask rules out the moves that would leave the grid."""

    action_space = Discrete(len(MOVES))

    def __init__(self, size=5):
        self.size = size
        self.observation_space = Dict(
            position=MultiDiscrete([size, size]),
            to_goal=Box(-size, size, (2,)),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        places = self.np_random.choice(self.size**2, 2, replace=False)
        self.position, self.goal = np.transpose(np.divmod(places, self.size))
        return self.observe(), {"action_mask": self.legal_moves()}

    def step(self, action):
        assert self.legal_moves()[action]
        self.position = self.position + MOVES[action]
        arrived = bool((self.position == self.goal).all())
        info = {"action_mask": self.legal_moves(), "success": arrived}
        return self.observe(), 1.0 if arrived else -0.05, arrived, False, info

    def observe(self):
        return {"position": self.position, "to_goal": self.goal - self.position}

    def legal_moves(self):
        after = self.position + MOVES
        return ((after >= 0) & (after < self.size)).all(axis=1)


gymnasium.register("Maze-v0", Maze, max_episode_steps=20)
