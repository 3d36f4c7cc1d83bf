"""What tells apart the environments that a script defines."""

import subprocess
import sys

SCRIPT = """
import functools, gymnasium, numpy as np
from pronk.config.callables import callers_objects
from pronk.config.checksum import checksum_of
from pronk.config.env import EnvConfig

SIZE, TABLE, KINDS = 3, np.arange(4), {"wall", "door", "key"}

class Maze(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)
    def __init__(self, level=1):
        super().__init__()
    @property
    def size(self):
        return SIZE
    def step(self, action):
        return [TABLE[x] for x in range(self.size)], 0.5, action in KINDS

def closure(level):
    return lambda: Maze(level)

gymnasium.register("Maze-v0", closure(6))
with callers_objects() as objects:
    for given in (Maze, closure(4), functools.partial(Maze, 5), "Maze-v0"):
        print(checksum_of(EnvConfig(id=objects.named(given, "env.id"))))
"""


def checksums(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


def changed(first, old, new):
    return [a != b for a, b in zip(first, checksums(SCRIPT.replace(old, new)), strict=True)]


def test_it_follows_the_code_and_the_values_but_not_the_process_or_the_line():
    first = checksums(SCRIPT)
    assert len({*first} - {"None"}) == 4
    assert not any(changed(first, "class Maze", "# A comment.\nUNUSED = 1\nclass Maze"))
    for old, new in (("= 3,", "= 7,"), ("arange(4)", "ones(4)"), ("0.5", "0.6"), ("key", "gem")):
        assert all(changed(first, old, new)), old
    assert changed(first, "closure(4)", "closure(8)") == [False, True, False, False]
    assert changed(first, "Maze, 5", "Maze, 8") == [False, False, True, False]
    assert changed(first, "closure(6)", "closure(8)") == [False, False, False, True]
