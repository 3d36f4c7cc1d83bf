"""The PPO settings that rl_games ships for four of the suite's tasks, at its commit 262cf20."""

from typing import Any, NamedTuple

_PLAIN = {"name": "default"}
_SHARED = {
    "gamma": 0.99, "e_clip": 0.2, "grad_norm": 1.0, "truncate_grads": True, "clip_value": False,
    "entropy_coef": 0.0, "bounds_loss_coef": 0.0, "normalize_advantage": True,
    "normalize_input": False, "lr_schedule": "adaptive", "kl_threshold": 0.008,
}  # fmt: skip
_MUJOCO = _SHARED | {
    "num_actors": 64, "minibatch_size": 2048, "mini_epochs": 5, "learning_rate": 5e-4, "tau": 0.95,
    "normalize_input": True, "normalize_value": True, "value_bootstrap": True,
    "use_smooth_clamp": True,
}  # fmt: skip
_SMALL = _SHARED | {"num_actors": 16, "mini_epochs": 4, "tau": 0.9, "critic_coef": 1}


class Settings(NamedTuple):
    config: dict[str, Any]
    reward_scale: float
    layers: list[int]
    activation: str = "elu"
    has_separate_critic: bool = False
    initializer: dict[str, Any] = _PLAIN
    mean_initializer: dict[str, Any] = _PLAIN


SETTINGS = {
    "HalfCheetah": Settings(
        _MUJOCO | {"horizon_length": 256, "critic_coef": 4},
        reward_scale=1,
        layers=[128, 64, 32],
        initializer={"name": "variance_scaling_initializer", "scale": 2.0},
    ),
    "Hopper": Settings(
        _MUJOCO | {"horizon_length": 64, "critic_coef": 2, "bound_loss_type": "regularisation"},
        reward_scale=0.1,
        layers=[256, 128, 64],
    ),
    "LunarLander": Settings(
        _SMALL | {
            "horizon_length": 32, "minibatch_size": 64, "learning_rate": 8e-4, "lr_schedule": None,
            "entropy_coef": 0.01, "clip_value": True,
        },
        reward_scale=0.1,
        layers=[64, 64],
        activation="relu",
        has_separate_critic=True,
    ),
    "Pendulum": Settings(
        _SMALL | {
            "horizon_length": 128, "minibatch_size": 1024, "learning_rate": 1e-3, "grad_norm": 0.5,
            "kl_threshold": 0.016,
        },
        reward_scale=0.01,
        layers=[32, 32],
        has_separate_critic=True,
        initializer={"name": "glorot_normal_initializer", "gain": 2},
        mean_initializer={"name": "glorot_normal_initializer", "gain": 0.01},
    ),
}  # fmt: skip
