"""Tests whether a task hides part of its state, so that a policy would need memory.

It plays the policy, and fits two small models of the next reward and observation. One sees only the
present observation and action, and the other also sees earlier steps of the episode. In a task that
hides nothing, the second is no better on held-out episodes.
"""

import time
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pronk.acting.evaluation import require_same_spaces
from pronk.acting.torch_player import TorchPlayer
from pronk.data.seeds import Purpose, derive_seeds
from pronk.data.spaces import Array, width_of
from pronk.envs.checks.watchdog import watching
from pronk.envs.games.seats import Games
from pronk.envs.making import make_envs
from pronk.errors import InputError
from pronk.policy import Policy, load_policy

_ENVS, _STEPS, _MOST_SECONDS, _FEWEST_SAMPLES = 16, 1000, 20.0, 2000
_MAX_INPUTS = 512
_EARLIER_STEPS = 4
_UPDATES, _MINIBATCH, _WIDTH = 600, 256, 64
_UNEXPLAINED, _EXPLAINED_BY_HISTORY = 0.2, 0.7


class Gain(NamedTuple):
    subject: str
    fraction: float
    """How much of the error of the model with no history the other model removes."""


class _Steps(NamedTuple):
    """Tensors [T, N, ...], with T + 1 observations."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    reset: Tensor
    valid: Tensor


def gain_from_history(run: str) -> Gain | None:
    """Returns what earlier steps help to predict, if they help a lot."""
    if (policy := load_policy(run)).agents:
        raise InputError("the environment has several agents")
    steps = _play(policy)
    if steps.valid.sum() < _FEWEST_SAMPLES:
        raise InputError(f"the environment made too few steps in {_MOST_SECONDS:g} seconds")
    now = torch.cat([steps.observations[:-1], steps.actions], -1)
    with_history = torch.cat([now, _history(now, steps.reset)], -1)
    for subject, targets, usable in (
        ("reward", steps.rewards.unsqueeze(-1), steps.valid),
        ("observation", steps.observations.diff(dim=0), steps.valid & ~steps.reset),
    ):
        if (plain := _held_out_error(now, targets, usable)) > _UNEXPLAINED:
            fraction = 1 - _held_out_error(with_history, targets, usable) / plain
            if fraction > _EXPLAINED_BY_HISTORY:
                return Gain(subject, fraction)
    return None


@torch.no_grad()
def _play(policy: Policy) -> _Steps:
    player, config, rows = TorchPlayer(policy.step), policy.config.env, list[list[Array]]()
    if sum(map(width_of, player.spaces.observations.values())) > _MAX_INPUTS:
        raise InputError(f"its observations have over {_MAX_INPUTS} numbers")

    def seen() -> Tensor:
        inputs = policy.step.network.inputs({k: torch.tensor(x) for k, x in player.inputs.items()})
        return torch.cat([x.flatten(1).float() for x in inputs.values()], 1)

    with (
        watching("pronk", config) as calls,
        closing(make_envs(config, _ENVS, calls=calls, is_trained=True, quiet=True)) as envs,
    ):
        assert not isinstance(envs, Games)
        count = max(_ENVS, len(config.tasks))
        first = envs.reset(derive_seeds(0, Purpose.EVALUATION, count=count))
        require_same_spaces(player.spaces.env, envs.spaces)
        player.explore(np.zeros(count), 0)
        player.start(first)
        observations, final = [seen()], np.zeros(count, bool)
        deadline = time.monotonic() + _MOST_SECONDS
        while len(rows) < _STEPS and time.monotonic() < deadline:
            player.begin()
            step = envs.step(player.choose(final))
            player.see(step.observations, step.reset, step.rewards)
            final, actions = step.finished & ~step.reset, player.record().actions.values()
            rows.append(
                [*map(np.array, (*(x[0] for x in actions), step.rewards, step.reset, step.valid))]
            )
            observations.append(seen())
    *parts, rewards, reset, valid = (torch.tensor(np.array(x)) for x in zip(*rows, strict=True))
    encoded = (x if x.is_floating_point() else nn.functional.one_hot(x) for x in parts)
    taken = torch.cat([x.reshape(*valid.shape, -1).float() for x in encoded], -1)
    return _Steps(torch.stack(observations), taken, rewards.float(), reset, valid)


def _history(steps: Tensor, reset: Tensor) -> Tensor:
    """Returns for each step the few before it, its episode's first, and the episode's mean."""
    times = torch.arange(len(steps)).unsqueeze(1)
    starts = ((times + 1) * reset).roll(1, 0).index_fill(0, times[0], 0).cummax(0).values
    firsts = steps.take_along_dim(starts.unsqueeze(-1), 0)
    totals = steps.cumsum(0)
    sums = totals - totals.take_along_dim(starts.unsqueeze(-1), 0) + firsts
    ages = (times - starts).unsqueeze(-1)
    # As differences, the small changes that show a speed are standardised by themselves.
    earlier = [(steps.roll(k, 0) - steps) * (ages >= k) for k in range(1, _EARLIER_STEPS + 1)]
    return torch.cat([*earlier, firsts, sums / (ages + 1)], -1)


def _held_out_error(inputs: Tensor, targets: Tensor, usable: Tensor) -> float:
    """Returns the lowest fraction of the targets' variance that a small network leaves."""
    if usable.sum() < _FEWEST_SAMPLES / 2 or not (varies := targets[usable].std(0) > 1e-6).any():
        return 0.0
    is_held_out = (torch.arange(usable.shape[1]) % 4 == 0).expand_as(usable)[usable]
    x, y = (_standardized(each[usable]) for each in (inputs, targets[..., varies]))
    train_x, test_x = x[~is_held_out], x[is_held_out]
    train_y, test_y = y[~is_held_out], y[is_held_out]
    torch.manual_seed(0)
    hidden = nn.Linear(x.shape[1], _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()
    model = nn.Sequential(*hidden, nn.Linear(_WIDTH, y.shape[1]))
    optimizer, errors = torch.optim.Adam(model.parameters(), 5e-3), []
    for update, rows in enumerate(torch.randint(len(train_x), (_UPDATES, _MINIBATCH)), 1):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(train_x[rows]), train_y[rows]).backward()
        optimizer.step()
        if update % 50 == 0:
            errors.append(nn.functional.mse_loss(model(test_x), test_y).item())
    return min(errors) / max(test_y.square().mean().item(), 1e-3)


def _standardized(values: Tensor) -> Tensor:
    return (values - values.mean(0)) / (values.std(0) + 1e-6)
