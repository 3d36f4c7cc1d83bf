"""A shop that orders three products each day, and the reorder rule that it has used so far."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

YEARS = 8
LEAD_DAYS = np.array([1, 2, 3])
UNITS_IN_A_PACK = np.array([10, 7, 4])
SHELF_UNITS = np.array([90, 70, 45])
MOST_PACKS = 5
HOLDING_COST = 0.1
LOST_SALE_COST = 2.0
DELIVERY_COST = 6.0
DAYS_AHEAD = 5


def history():
    """Returns made-up promotions and demand [days, products], which stand in for a shop's books."""
    random = np.random.default_rng(0)
    days = np.arange(365 * YEARS + 100)[:, None]
    starts = random.random((len(days), 3)) < 0.04
    promotions = starts | np.roll(starts, 1, axis=0) | np.roll(starts, 2, axis=0)
    week = np.array([0.7, 0.7, 0.8, 0.9, 1.3, 1.8, 0.8])[days % 7]
    season = 1 + 0.3 * np.sin(2 * np.pi * days / 365 + np.arange(3))
    return promotions, random.poisson([8, 5, 3] * week * season * (1 + promotions))


PROMOTIONS, DEMAND = history()


class Shop(gymnasium.Env):
    """An episode is eight weeks in one of `years`. The reward is minus the day's cost."""

    action_space = MultiDiscrete([MOST_PACKS + 1] * 3)
    observation_space = Dict(
        stock=Box(0, np.inf, (3,)),
        arriving=Box(0, np.inf, (3, 3)),
        weekday=Discrete(7),
        promotions=Box(0, 1, (DAYS_AHEAD * 3,)),
        usual_demand=Box(0, np.inf, (3,)),
        critic=Box(0, np.inf, (DAYS_AHEAD * 3,)),  # The coming demand, which no real shop knows.
    )

    def __init__(self, years=(0, 1, 2, 3, 4, 5)):
        self.years = years

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 365 * self.np_random.choice(self.years) + self.np_random.integers(14, 365 - 56)
        self.last_day = self.day + 56
        self.stock = SHELF_UNITS // 3
        self.arriving = np.zeros((3, 3), int)  # By the days until it comes, and then by product.
        return self.observe(), {}

    def step(self, packs):
        self.arriving[LEAD_DAYS - 1, np.arange(3)] += packs * UNITS_IN_A_PACK
        sold = np.minimum(self.stock, DEMAND[self.day])
        lost = (DEMAND[self.day] - sold).sum()
        self.stock = self.stock - sold
        cost = HOLDING_COST * self.stock.sum() + LOST_SALE_COST * lost + DELIVERY_COST * any(packs)
        self.stock += self.arriving[0]
        self.arriving = np.vstack([self.arriving[1:], [0, 0, 0]])
        self.day += 1
        return self.observe(), -cost, False, self.day == self.last_day, {"lost_sales": lost}

    def action_masks(self):
        """An order must fit on the shelf, together with all that is in stock or on its way."""
        room = SHELF_UNITS - self.stock - self.arriving.sum(axis=0)
        return (np.outer(UNITS_IN_A_PACK, np.arange(MOST_PACKS + 1)) <= room[:, None]).ravel()

    def observe(self):
        ahead = slice(self.day, self.day + DAYS_AHEAD)
        return {
            "stock": self.stock,
            "arriving": self.arriving,
            "weekday": self.day % 7,
            "promotions": PROMOTIONS[ahead].ravel(),
            "usual_demand": DEMAND[self.day - 14 : self.day].mean(axis=0),
            "critic": DEMAND[ahead].ravel(),
        }


LEVELS = np.array([[22, 15, 11], [49, 37, 24], [39, 28, 27]])
"""For each product: when it must be ordered, up to where, and when it joins another's delivery."""


def reorder(observation, info, levels=LEVELS):
    """The (s, c, S) rule for products that share a delivery. tune.py has found its levels."""
    must_order, order_up_to, may_order = levels
    position = observation["stock"] + observation["arriving"].sum(axis=0)
    packs = np.round((order_up_to - position) / UNITS_IN_A_PACK)
    is_ordered = (position <= np.maximum(must_order, may_order)) & any(position <= must_order)
    most = np.reshape(info["action_mask"], (3, -1)).sum(axis=1) - 1
    return (packs.clip(0, most) * is_ordered).astype(int)
