"""A wrapper that the fault run slows down by signals: SIGUSR1 its steps, SIGUSR2 its next reset."""

import signal
import time
from itertools import count
from typing import ClassVar

import gymnasium

SLOWDOWN = 100
RESET_SECONDS = 2.5


class Paced(gymnasium.Wrapper):
    """One step in 32 of its process sleeps, which leaves the cores to the services that restart."""

    state: ClassVar = {"is_slow": False, "slow_reset": False}
    steps = count()

    def __init__(self, env, seconds):
        super().__init__(env)
        self.seconds, state = seconds, self.state
        signal.signal(signal.SIGUSR1, lambda *_: state.update(is_slow=not state["is_slow"]))
        signal.signal(signal.SIGUSR2, lambda *_: state.update(slow_reset=True))

    def step(self, action):
        if next(self.steps) % 32 == 0:
            time.sleep(self.seconds * (SLOWDOWN if self.state["is_slow"] else 1))
        return self.env.step(action)

    def reset(self, **options):
        if self.state["slow_reset"]:
            self.state["slow_reset"] = False
            time.sleep(RESET_SECONDS)
        return self.env.reset(**options)
