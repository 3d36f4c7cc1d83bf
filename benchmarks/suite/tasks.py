"""The suite's tasks, their goals, and the peer's settings for each.

The settings are those of RL Zoo 2.9.2. It has none for two tasks: Taxi gets PPO's defaults, and
highway gets the DQN settings in highway-env's manual.
"""

from typing import Any, NamedTuple

WINDOW = 32
MOST_STEPS = 10**8


class Task(NamedTuple):
    env_id: str
    goal: float
    """The mean return to reach over the last `WINDOW` episodes."""
    algorithm: str
    settings: dict[str, Any]
    envs: int = 1
    normalizes: bool = False


def _ppo(env_id: str, goal: float, envs: int, normalizes: bool, **settings: Any) -> Task:
    return Task(env_id, goal, "PPO", settings, envs, normalizes)


def _sac(env_id: str, goal: float, **settings: Any) -> Task:
    return Task(env_id, goal, "SAC", settings)


TASKS = {
    "Acrobot": _ppo("Acrobot-v1", -100, 16, True, n_steps=256, n_epochs=4, gae_lambda=0.94),
    "MountainCar": _ppo("MountainCar-v0", -120, 16, True, n_steps=16, n_epochs=4, gae_lambda=0.98),
    "LunarLander": _ppo(
        "LunarLander-v3", 200, 16, False,
        n_steps=1024, n_epochs=4, gamma=0.999, gae_lambda=0.98, ent_coef=0.01,
    ),
    "Pendulum": _sac("Pendulum-v1", -200, learning_rate=1e-3),
    "MountainCarContinuous": _sac(
        "MountainCarContinuous-v0", 90,
        buffer_size=50_000, batch_size=512, ent_coef=0.1, train_freq=32, gradient_steps=32,
        gamma=0.9999, tau=0.01, learning_starts=0, use_sde=True,
        policy_kwargs={"log_std_init": -3.67, "net_arch": [64, 64], "use_expln": True},
    ),
    "BipedalWalker": _ppo(
        "BipedalWalker-v3", 250, 32, True, n_steps=2048, gamma=0.999, clip_range=0.18
    ),
    "Hopper": _sac("Hopper-v5", 2000, learning_starts=10_000),
    "HalfCheetah": _sac("HalfCheetah-v5", 4000, learning_starts=10_000),
    "Taxi": _ppo("Taxi-v4", 7, 1, False),
    "DoorKey": _ppo(
        "minigrid:MiniGrid-DoorKey-5x5-v0", 0.9, 8, True, n_steps=128, learning_rate=2.5e-4
    ),
    "highway": Task(
        "highway_env:highway-fast-v0", 25, "DQN",
        {
            "policy_kwargs": {"net_arch": [256, 256]}, "learning_rate": 5e-4, "buffer_size": 15_000,
            "learning_starts": 200, "batch_size": 32, "gamma": 0.8, "train_freq": 1,
            "target_update_interval": 50, "exploration_fraction": 2000 / MOST_STEPS,
        },
    ),
}  # fmt: skip

HELD_OUT = {
    "Walker2d": _sac("Walker2d-v5", 2000, learning_starts=10_000),
    "Reacher": _sac("Reacher-v5", -5),
    "CliffWalking": _ppo("CliffWalking-v1", -20, 1, False),
}
"""Tasks that no recipe may be tuned on. The peer has its defaults where the Zoo has no settings."""

ALL = TASKS | HELD_OUT
