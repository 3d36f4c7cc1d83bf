"""What a recipe may ask about an environment and the machine."""

from typing import Protocol

from pronk.config.env import EnvConfig
from pronk.config.observed import Registration, Trial
from pronk.config.run import Config
from pronk.data.spaces import EnvSpaces, Spaces


class EnvInspector(Protocol):
    """Looks up environments and tries them, on a machine that has the simulator."""

    def exists(self, env_id: str) -> bool: ...

    def find(self, config: EnvConfig, also_suggest: list[str]) -> Registration: ...

    def spaces(self, config: EnvConfig) -> EnvSpaces: ...

    def connected_spaces(self, config: Config) -> Spaces: ...

    def has_gpu(self) -> bool: ...

    def trial(self, config: EnvConfig) -> Trial | None: ...
