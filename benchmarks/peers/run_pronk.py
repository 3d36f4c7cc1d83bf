"""Pronk, through its three services. PYTHONPATH may select an earlier release."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PRONK = Path(sys.executable).with_name("pronk")
MLP = ["discrete", "model.layers=[256,256]", "model.shared=true", "connectors.batch=[]"]
MLP += ["model.normalize_observations=false", "algo.batch_steps=512"]
FOUR_PASSES = ["algo.name=ppo", "algo.epochs=4", "algo.batch_steps=2048"]
FOUR_PASSES += ["algo.minibatch_steps=256"]
WORKS = {
    "pong": ["atari"],
    "cartpole": [*MLP, "env.id=CartPole-v1"],
    "cartpole-python": [*MLP, "env.id=gymnasium:make", "env.kwargs.id=CartPole-v1"],
    "spread": ["mpe2.simple_spread_v3:parallel_env"],
    "small": ["discrete", "env.id=CartPole-v1", "model.layers=[64,64]", *FOUR_PASSES],
}


def learn(preset: str, settings: list[str]) -> None:
    """Trains until the preset stops, and reports the steps only then."""
    subprocess.run([PRONK, "train", preset, *settings, "--run-dir=run"], check=True)
    print(f"<trained {json.loads(Path('run/result.json').read_text())['env_steps']}>", flush=True)


def main(work: str, preset: str = "", pause: float = 0.05, **overrides: Any) -> None:
    settings = [f"{key}={value}" for key, value in overrides.items()]
    if work == "solve":
        sys.exit(subprocess.call([PRONK, "train", "cartpole", *settings]))
    if work == "learn":
        learn(preset, settings)
        return
    if "metrics.every_seconds" not in overrides:
        settings.append("metrics.every_seconds=1")
    settings += ["stop.steps=null", "learner.device=cpu"]
    run = subprocess.Popen([PRONK, "train", *WORKS[work], *settings, "--run-dir=run"])
    while not (log := Path("run/metrics.jsonl")).exists() and run.poll() is None:
        time.sleep(pause)
    with log.open() as lines:
        while run.poll() is None:
            if line := lines.readline():
                print(f"<trained {json.loads(line)['trained_steps']}>", flush=True)
            else:
                time.sleep(pause)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
