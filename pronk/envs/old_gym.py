"""Environments of OpenAI's `gym`, which Shimmy converts, and messages about its old interface."""

import inspect
import sys
from typing import Any

import gymnasium

from pronk.errors import InputError
from pronk.host.extras import needing_extra

OLD_INTERFACE = (
    "if it was written for gym 0.21, derive it from gym.Env, which Pronk converts with Shimmy, or "
    "have `reset(seed=None, options=None)` return (observation, info) and `step` five values"
)


def from_old_gym(env_id: str, env: Any) -> gymnasium.Env[Any, Any]:
    """Converts a `gym.Env` of either interface, and refuses anything else."""
    gym = sys.modules.get("gym")
    if not (gym and isinstance(env, gym.Env)):
        advice = f"; {OLD_INTERFACE}" * hasattr(env, "step")
        if hasattr(env, "step_wait"):
            advice = "; for a Stable-Baselines3 VecEnv, name the function that makes one copy"
        raise InputError(
            f"{env_id} should give a gymnasium.Env, a gymnasium.vector.VectorEnv or a PettingZoo "
            f"environment, and gave a {type(env).__name__}{advice}"
        )
    with needing_extra("gym"):
        from shimmy import GymV21CompatibilityV0, GymV26CompatibilityV0
    converted: gymnasium.Env[Any, Any]
    if hasattr(gym.Env, "seed") or "seed" not in inspect.signature(env.unwrapped.reset).parameters:
        if not hasattr(env, "seed"):  # gym 0.26 removed the default, which did nothing.
            env.seed = lambda _: None
        converted = GymV21CompatibilityV0(env=env)
    else:
        converted = GymV26CompatibilityV0(env=env)
    return converted


def interface_error(method: str, problem: str) -> InputError:
    return InputError(f"the environment's `{method}` {problem}; {OLD_INTERFACE}")
