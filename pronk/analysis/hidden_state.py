"""Plays a run's policy, to test whether what the policy sees hides part of the task's state."""

import time
from contextlib import closing

import numpy as np
import torch

from pronk.acting.evaluation import require_same_spaces
from pronk.acting.torch_player import TorchPlayer
from pronk.data.seeds import Purpose, derive_seeds
from pronk.envs.checks.watchdog import watching
from pronk.envs.games.seats import Games
from pronk.envs.hidden_state import FEWEST_STEPS, MOST_INPUTS, Log, can_be_tested
from pronk.envs.making import make_envs
from pronk.errors import InputError
from pronk.policy import load_policy

_STEPS = 1500
_MOST_SECONDS = 20.0


@torch.no_grad()
def log_of_play(run: str) -> Log:
    """Returns steps as the policy sees them, which is after its observation connectors."""
    if (policy := load_policy(run)).agents:
        raise InputError("the environment has several agents")
    player = TorchPlayer(policy.step)
    config = policy.config.env
    spaces = player.spaces
    if not can_be_tested(spaces.observations, spaces.actions):
        raise InputError(f"its observation and action have over {MOST_INPUTS} numbers")

    count = len(config.tasks) or 1
    with (
        watching("pronk", config) as calls,
        closing(make_envs(config, count, calls=calls, is_trained=True, quiet=True)) as envs,
    ):
        assert not isinstance(envs, Games)
        first = envs.reset(derive_seeds(0, Purpose.EVALUATION, count=count))
        require_same_spaces(spaces.env, envs.spaces)
        player.explore(np.zeros(count), 0)
        player.start(first)
        log = Log(spaces.observations, spaces.actions, player.inputs)
        final = np.zeros(count, bool)
        deadline = time.monotonic() + _MOST_SECONDS
        while len(log.actions) < _STEPS and time.monotonic() < deadline:
            player.begin()
            step = envs.step(player.choose(final))
            player.see(step.observations, step.reset, step.rewards)
            final = step.finished & ~step.reset
            actions = {name: np.array(x[0]) for name, x in player.record().actions.items()}
            log.add(actions, step, player.inputs)
    if len(log.actions) < 2 * FEWEST_STEPS:
        raise InputError(f"the environment made too few steps in {_MOST_SECONDS:g} seconds")
    return log
