"""Times the commands that come before and after a long training, from launch to exit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers.measuring import memory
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


def wide(settings: Settings, path: str, _: float) -> dict[str, float]:
    """Trains for 8,192 steps on an observation of 50,000 floats."""
    given = "wide:Wide", "stop.steps=8192", f"seed={settings['seed']}"
    command = [sys.executable, "-P", *_PRONK, "train", *given]
    variables = {**os.environ, "PYTHONPATH": path}
    start = time.monotonic()
    peak = 0.0
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=variables, stdout=sys.stderr) as process,
    ):
        while process.poll() is None:
            peak = max(peak, memory(process.pid)[0])
            time.sleep(0.3)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    return {"GB at the peak (PSS)": peak, "seconds": time.monotonic() - start}
