"""Times the commands that come before and after a long training, from launch to exit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers.trainers import Settings

_PRONK = "-m", "pronk.cli"
_SHORT_RUN = "CartPole-v1", "stop.steps=1024"


def commands(settings: Settings, path: str, _: float) -> dict[str, float]:
    """The policy is one that this tree has trained to CartPole's goal."""
    seed = f"seed={settings['seed']}"
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments: str) -> str:
            command = [sys.executable, "-P", *arguments]
            variables = {**os.environ, "PYTHONPATH": path}
            return subprocess.run(
                command, cwd=folder, env=variables, check=True, capture_output=True, text=True
            ).stdout

        def seconds(*arguments: str) -> float:
            start = time.monotonic()
            python(*_PRONK, *arguments)
            return time.monotonic() - start

        python(*_PRONK, "train", "CartPole-v1", seed, "--run-dir=run")
        figures = {
            "seconds to train 1,024 steps": seconds("train", *_SHORT_RUN, seed),
            "seconds to sweep 8 such runs": seconds("sweep", *_SHORT_RUN, "--seeds=8", "--dir=all"),
            "seconds to evaluate 1 episode": seconds("eval", "run", "--episodes=1"),
            "seconds to evaluate 1,000": seconds("eval", "run", "--episodes=1000"),
            "seconds to export": seconds("export", "run", "--output=policy.onnx"),
        }
        script = Path(__file__).with_name("predicting.py")
        return figures | dict(json.loads(python(str(script), "run", "policy.onnx")))
