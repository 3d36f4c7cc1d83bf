"""Trains SBX, which is Stable-Baselines3 in JAX, as run_sb3.py trains the original.

python -m benchmarks.suite.run_sbx TASK SEED SECONDS
"""

import sys

import sbx

from benchmarks.suite.run_sb3 import main
from benchmarks.suite.tasks import ALL

_SAC_SETTINGS = {"train_freq": 4, "gradient_steps": 4}
"""SBX compiles several updates as one call, which is much of its speed."""

if __name__ == "__main__":
    task = ALL[sys.argv[1]]
    if task.algorithm == "SAC":
        task = task._replace(settings=_SAC_SETTINGS | task.settings)
    main(task, int(sys.argv[2]), float(sys.argv[3]), sbx)
