"""Pronk's IMPALA, through its three services."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PRONK = Path(sys.executable).with_name("pronk")
MLP = ["discrete", "model.layers=[256,256]", "model.shared=true", "connectors.batch=[]"]
MLP += ["model.normalize_observations=false", "algo.batch_steps=512"]
WORKS = {
    "pong": ["atari"],
    "cartpole": [*MLP, "env.id=CartPole-v1"],
    "cartpole-python": [*MLP, "env.id=gymnasium:make", "env.kwargs.id=CartPole-v1"],
}


def main(work: str, **overrides: Any) -> None:
    settings = [f"{key}={value}" for key, value in overrides.items()]
    if work == "solve":
        sys.exit(subprocess.call([PRONK, "train", "cartpole", *settings]))
    settings += ["stop.steps=null", "metrics.every_seconds=1", "learner.device=cpu"]
    run = subprocess.Popen([PRONK, "train", *WORKS[work], *settings, "--run-dir=run"])
    while not (log := Path("run/metrics.jsonl")).exists() and run.poll() is None:
        time.sleep(0.1)
    with log.open() as lines:
        while run.poll() is None:
            if line := lines.readline():
                print(f"<trained {json.loads(line)['trained_steps']}>", flush=True)
            time.sleep(0.05)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
