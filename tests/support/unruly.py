"""Environments that disturb the process that they run in."""

import ctypes
import os
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

STUBBORN = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(300)"


def unruly(name):
    return f"{__name__}:{name}"


class Plain(gymnasium.Env):
    observation_space = Box(0, 1, (2,))
    action_space = Discrete(2)

    def __init__(self, actions=2, mask=False):
        self.action_space = Discrete(actions)
        self.info = {"action_mask": np.ones(actions, bool)} if mask else {}
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), self.info

    def step(self, action):
        self.steps += 1
        return np.zeros(2, np.float32), 1e-12, self.steps % 8 == 0, False, self.info


class Fails(Plain):
    """Fails as it is made, or at a given step."""

    def __init__(self, how, at=0):
        super().__init__()
        self.how, self.at = how, at
        self.fail_if_due()

    def step(self, action):
        result = super().step(action)
        self.fail_if_due()
        return result

    def fail_if_due(self):
        if self.steps != self.at:
            return
        match self.how:
            case "raises":
                raise KeyError(f"torque {os.getpid()}")
            case "exits":
                sys.exit(0)
            case "vanishes":
                os._exit(0)
            case "segfault":
                ctypes.string_at(0)
            case "blocks":
                time.sleep(300)


class Messy(Plain):
    """Changes folder, reseeds, prints, and leaves a thread and two children. It never closes."""

    def __init__(self, folder):
        super().__init__()
        os.chdir(folder)
        random.seed(0), np.random.seed(0)
        print("made")
        threading.Thread(target=time.sleep, args=[300]).start()
        children = [
            subprocess.Popen([sys.executable, "-c", STUBBORN], close_fds=False),
            subprocess.Popen(["sleep", "300"], start_new_session=True),
        ]
        for child in children:
            Path(f"{child.pid}.pid").touch()

    def step(self, action):
        print(f"\rstep {self.steps}", end="")
        return super().step(action)

    def close(self):
        time.sleep(300)
