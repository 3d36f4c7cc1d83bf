"""Finds the reorder rule's levels on the training years, by changing one level at a time."""

from itertools import product

import numpy as np
from shop import LEVELS, Shop, reorder


def mean_return(levels, episodes=100):
    env = Shop()
    total = 0.0
    for seed in range(episodes):
        observation, _ = env.reset(seed=seed)
        is_over = False
        while not is_over:
            action = reorder(observation, {"action_mask": env.action_masks()}, levels)
            observation, reward, _, is_over, _ = env.step(action)
            total += reward
    return total / episodes


if __name__ == "__main__":
    levels = LEVELS
    best = mean_return(levels)
    for size in (6, 3, 3, 1, 1):
        for place, change in product(np.ndindex(levels.shape), (size, -size)):
            tried = levels.copy()
            tried[place] += change
            if (found := mean_return(tried)) > best:
                levels, best = tried, found
    print(f"{levels.tolist()} has a mean return of {best:.1f}")
