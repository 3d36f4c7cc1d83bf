"""Gymnasium's tasks behind a simulator that waits, so that two cores can run many actors."""

import time
from typing import Any

import gymnasium


class _Delay(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], seconds: float) -> None:
        super().__init__(env)
        self._seconds = seconds

    def step(self, action: Any) -> Any:
        time.sleep(self._seconds)
        return super().step(action)


def _make(**settings: Any) -> gymnasium.Env[Any, Any]:
    return _Delay(gymnasium.make(settings["task"]).unwrapped, settings["seconds"])


for _task in ("LunarLander-v3", "HalfCheetah-v5", "Hopper-v5", "Pendulum-v1"):
    gymnasium.register(
        f"Waiting{_task}",
        _make,
        max_episode_steps=gymnasium.spec(_task).max_episode_steps,
        kwargs={"task": _task},
    )
