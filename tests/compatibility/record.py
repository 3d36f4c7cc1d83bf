"""Records small runs with the Pronk that is installed, and what their policies do.

Run it once for each release that changes the format, from tests/compatibility/code:

python ../record.py ../runs/format-N [NAME ...]
"""

import json
import sys
from pathlib import Path

import numpy as np

import pronk

SMALL = {
    "model": {"layers": [4], "core_size": 4, "gtrxl": {"heads": 2, "memory_steps": 3}},
    "algo": {"unroll_steps": 8, "batch_steps": 64, "minibatch_steps": 32, "lr": 0.01},
    "actors": {"count": 1, "envs_per_actor": 8},
    "stop": {"steps": 640, "return_mean": None},
    "metrics": {"return_window": 4},
}
RUNS = {
    "impala-lstm": ("CartPole-v1", {"model.core": "lstm", "algo.optimizer": "muon"}),
    "appo-gru": ("Pendulum-v1", {"algo.name": "appo", "model.core": "gru"}),
    "ppo-gtrxl": (
        "Pendulum-v1",
        {"algo.name": "ppo", "algo.kl_weight": 1, "model.core": "gtrxl", "model.shared": True},
    ),
    "a3c": (
        "CartPole-v1",
        {"algo.name": "a3c", "algo.optimizer": "rmsprop", "model.normalize_values": True},
    ),
    "dqn": ("CartPole-v1", {"algo.name": "dqn", "algo.replay_start_steps": 64}),
    "qr-dqn": (
        "CartPole-v1",
        {"algo.name": "dqn", "algo.replay_start_steps": 64, "algo.quantiles": 3},
    ),
    "r2d2": (
        "CartPole-v1",
        {"algo.name": "r2d2", "algo.replay_start_steps": 64, "model.core_size": 4},
    ),
    "sac": (
        "Pendulum-v1",
        {"algo.name": "sac", "algo.replay_start_steps": 64, "model.value_layers": [4]},
    ),
    "ppo-novelty": ("CartPole-v1", {"algo.name": "ppo", "algo.novelty_weight": 0.1}),
    "own-loss": ("maze:Maze-v0", {"algo.name": "awr:Awr", "env.metrics": ["success"]}),
    "own-hooks": ("CartPole-v1", {"algo.name": "every_hook:EveryHook"}),
    "own-subclass": ("CartPole-v1", {"algo.name": "every_hook:Warmup"}),
    "own-modules": (
        "Pendulum-v1",
        {
            "model.encoder": {"name": "networks:ResidualEncoder", "width": 4},
            "model.core": "networks:Differences",
            "connectors.observations": ["connectors:Velocities"],
            "connectors.actions": [{"name": "connectors:Levels", "count": 3}],
            "connectors.batch": ["scale_rewards", "connectors:ShiftRewards"],
        },
    ),
}


def behaviour(run, observations):
    """The likeliest action and the value at each of `observations`, taken as one episode."""
    policy, state, actions, values = pronk.load_policy(run), None, [], []
    mask = [1] * policy.action_space.n if "maze" in policy.config.env.id else None
    for observation in observations:
        values.append(float(policy.value(observation, state, action_mask=mask)))
        action, state = policy.predict(observation, state, deterministic=True, action_mask=mask)
        actions.append(np.ravel(action).tolist())
    return {"actions": actions, "values": values}


def sample_observations(run):
    space = pronk.load_policy(run).observation_space
    space.seed(0)
    return [space.sample() for _ in range(5)]


def record(folder, name):
    env, settings = RUNS[name]
    pronk.train(env, SMALL | settings, run := folder / name, quiet=True)
    (run / ".lock").unlink()
    for claim in run.glob("incarnations/*.json"):
        data = json.loads(claim.read_text())
        data["hardware"]["host"] = "recorder"
        claim.write_text(json.dumps(data, indent=2) + "\n")
    observations, space = sample_observations(run), pronk.load_policy(run).observation_space
    wanted = {"observations": space.to_jsonable(observations), **behaviour(run, observations)}
    run.with_suffix(".json").write_text(json.dumps(wanted) + "\n")


if __name__ == "__main__":
    for name in sys.argv[2:] or RUNS:
        record(Path(sys.argv[1]), name)
