"""Batches of environments, all with the same rules at the end of an episode.

Importing this registers Pronk's own: `gymnasium.make("pronk.envs:StatelessCartPole-v0")`.
"""

import gymnasium

gymnasium.register(
    "StatelessCartPole-v0",
    "pronk.envs.stateless_cartpole:make",
    vector_entry_point="pronk.envs.stateless_cartpole:StatelessCartPoles",
    max_episode_steps=500,
    reward_threshold=400,
)
