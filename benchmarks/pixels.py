"""dm_control's tasks from 84x84 images, with no repeated actions. It needs MUJOCO_GL=osmesa."""

from typing import Any

import gymnasium
from gymnasium.wrappers import AddRenderObservation


def dm_control(task: str = "cartpole-swingup") -> gymnasium.Env[Any, Any]:
    """Shadows, reflections and antialiasing are off, since a CPU takes long to draw them."""
    flags = {"shadow": False, "reflection": False}
    camera = {"height": 84, "width": 84, "camera_id": 0, "render_flag_overrides": flags}
    env: Any = gymnasium.make(
        f"shimmy:dm_control/{task}-v0", render_mode="rgb_array", render_kwargs=camera
    )
    env.unwrapped.physics.model.vis.quality.offsamples = 0
    return AddRenderObservation(env)
