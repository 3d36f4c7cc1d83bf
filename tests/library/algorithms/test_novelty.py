"""PPO's exploration bonus."""

import pytest
import torch
from gymnasium.spaces import Box, Discrete

from pronk.algorithms.novelty import Novelty
from tests.support.pipeline import pipeline_on


def bonuses_after_endings(step_reward, last_reward, ending, earlier_steps=10_000):
    """Gives 32 episodes of 8 steps each the same ending. Only their seventh states are rare."""
    torch.manual_seed(0)
    pipeline, _ = pipeline_on(Box(-9, 9, (4,)), Discrete(2))
    batch, inputs = pipeline.next_batch(), pipeline.network.inputs
    observations, never = torch.zeros(9, 32, 4), torch.zeros(8, 32, dtype=torch.bool)
    observations[7], last = 5 * torch.randn(32, 4), never | (torch.arange(8) == 7).unsqueeze(1)
    batch = batch._replace(
        observations=dict.fromkeys(batch.observations, observations),
        rewards=torch.where(last, last_reward, step_reward),
        valid=~never,
        **{"terminated": never, "truncated": never, ending: last},
    )
    novelty = Novelty(inputs)
    novelty.counts[-1] = earlier_steps
    return novelty(batch, inputs)


@pytest.mark.parametrize(("step", "last"), [(0.0, 1.0), (-1.0, 0.0), (-1.0, -1.0), (-1.0, 20.0)])
def test_lingering_earns_nothing_once_episodes_reach_a_goal(step, last):
    bonuses = bonuses_after_endings(step, last, "terminated")
    assert (bonuses[6] == 0).all()
    assert (bonuses[:6] < 0).all()


@pytest.mark.parametrize(
    ("step", "last", "ending"),
    [
        (0.0, 0.0, "terminated"),
        (0.0, -1.0, "terminated"),
        (-1.0, -100.0, "terminated"),
        (-1.0, -1.0, "truncated"),
    ],
)
def test_the_bonus_stays_while_episodes_fail(step, last, ending):
    bonuses = bonuses_after_endings(step, last, ending)
    assert (bonuses[6] > 0.3).all()
    assert bonuses.sum().item() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(("last", "is_kept"), [(-1.0, True), (0.0, True), (5.0, False)])
def test_an_unpaid_ending_that_random_play_finds_at_once_is_a_pit(last, is_kept):
    bonuses = bonuses_after_endings(-1.0, last, "terminated", earlier_steps=0)
    assert (bonuses[6] > 0.3).all() == is_kept
