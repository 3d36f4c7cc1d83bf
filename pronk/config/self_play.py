"""The `self_play` section."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from pronk.config.env import Id, Name
from pronk.config.section import Count, Decay, Section, Whole, as_list

RANDOM = "random"
"""The opponent that takes any legal action with equal probability."""


def is_scripted(opponent: str) -> bool:
    """Whether an opponent is `random` or a `module:function`, rather than a network."""
    is_path = "/" in opponent or opponent.startswith((".", "~"))
    return opponent == RANDOM or (":" in opponent and not is_path)


class SelfPlayConfig(Section):
    """Training against earlier versions of the policy and against fixed opponents."""

    enabled: bool = False
    """Play against opponents, and judge the policy by its rating. In a new run, any other key of
    `self_play` turns it on."""
    opponents: Annotated[tuple[Id, ...], BeforeValidator(as_list), Field(max_length=64)] = (RANDOM,)
    """Fixed opponents: `random`, `module:function` or a run directory. The first is rated 0."""
    sides: tuple[Annotated[tuple[Name, ...], BeforeValidator(as_list)], ...] = ()
    """The agents of each side, such as `[[north, south], [east, west]]`. If it is empty, agents of
    one role are a side."""
    pool_size: Annotated[Whole, Field(le=256)] = 10
    """Earlier versions to play against. Every checkpoint holds their weights."""
    every_steps: Count = 100_000
    """Steps between adding the policy to the pool, in place of its oldest member."""
    mirror_share: Decay = 0.7
    """The fraction of games in which the policy plays every side."""

    @model_validator(mode="before")
    @classmethod
    def _turn_on(cls, given: Any) -> Any:
        if isinstance(given, bool):
            return {"enabled": given}
        return {"enabled": True, **given} if isinstance(given, dict) and given else given

    @model_validator(mode="after")
    def _check_opponents(self) -> Self:
        if not self.opponents or len({*self.opponents}) < len(self.opponents):
            raise ValueError("self_play.opponents should name at least one opponent, and each once")
        return self
