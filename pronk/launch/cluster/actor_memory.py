"""How much memory an actor needs, as far as its config tells."""

import gymnasium

from pronk.acting.player import reason_for_torch, users_components
from pronk.config.run import Config

_MEBIBYTES_WITHOUT_ENVS = 96
_MEBIBYTES_PER_ENV = {
    "gymnasium.envs.classic_control": 1,
    "gymnasium.envs.toy_text": 1,
    "gymnasium.envs.box2d": 4,
    "gymnasium.envs.mujoco": 6,
    "ALE/": 6,
}
"""By the start of an entry point or an id. Each allows for a second copy, which checks a goal."""


def actor_mebibytes(config: Config) -> int | None:
    """Returns None if the actor runs torch, or any code whose needs are unknown."""
    env = config.env
    if env.wrappers or env.tasks or config.evaluation.env or config.has_clients:
        return None
    if users_components(config) or reason_for_torch(config):
        return None
    spec = gymnasium.registry.get(env.id)
    names = env.id, str(spec and spec.entry_point)
    for start, each in _MEBIBYTES_PER_ENV.items():
        if any(name.startswith(start) for name in names):
            return _MEBIBYTES_WITHOUT_ENVS + each * config.actors.envs_per_actor
    return None
