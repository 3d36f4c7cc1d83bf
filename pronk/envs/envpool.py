"""EnvPool's vector environments, which take their seeds only when they are made."""

from typing import Any

from gymnasium.vector import VectorEnv

from pronk.config.env import EnvConfig
from pronk.data.spaces import Array
from pronk.envs.calls import Calls
from pronk.envs.native import NativeEnvs
from pronk.errors import InputError


def is_envpool(env: VectorEnv[Any, Any, Any]) -> bool:
    return type(env.unwrapped).__name__.endswith("GymnasiumEnvPool")


class EnvPoolEnvs(NativeEnvs):
    """Remakes the pool at each reset. Otherwise every actor would play the same episodes."""

    def __init__(
        self, env: VectorEnv[Any, Any, Any], config: EnvConfig, calls: Calls, threads: int
    ) -> None:
        pool: Any = env.unwrapped
        if pool.config["batch_size"] not in (0, env.num_envs):
            raise InputError("Pronk steps an EnvPool as one batch, so leave its batch_size unset")
        super().__init__(env, config, calls)
        self._threads = pool.config["num_threads"] or threads

    def _reset(self, seeds: Array) -> Any:
        old: Any = self._env.unwrapped
        changes = {"env_seed": seeds.tolist(), "num_threads": self._threads}
        spec = type(old.spec)(old.spec.config._replace(**changes))
        new = type(old)(spec)
        vars(new).update(vars(old), spec=spec)
        holder: Any = self._env
        if holder is old:
            self._env = new
        else:
            while holder.env is not old:
                holder = holder.env
            holder.env = new
        old.close()
        return self._env.reset()
