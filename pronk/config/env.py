"""The `env` section."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue

from pronk.config.component import Component, one_of
from pronk.config.section import Count, Fraction, Section, Timeout, Whole


class AtariConfig(Section):
    """Preprocessing for Atari games. These keys decide it, whatever the id's own defaults are."""

    frame_size: Annotated[Count, Field(ge=8, le=210)] = 84
    """Height and width of the greyed frames, in pixels."""
    frame_skip: Annotated[Count, Field(le=1000)] = 4
    """Emulator frames in a step. The step shows the maximum of its last two."""
    frame_stack: Annotated[Count, Field(le=256)] = 4
    """Steps' frames in an observation."""
    sticky_actions: Fraction = 0.0
    """The chance, on each frame, that the previous action is repeated in place of the new one."""
    noop_max: Annotated[Whole, Field(le=100_000)] = 30
    """The most idle frames at the start of a game; their number is random."""
    fire_on_reset: bool = True
    """Press FIRE at the start of a game, where the game has that action."""
    full_action_space: bool = False
    """All 18 actions, and not only those that the game uses."""
    terminal_on_life_loss: bool = True
    """A lost life ends the return that is trained on. Reported returns are whole games' anyway."""
    max_frames: Annotated[Count, Field(lt=2**31)] = 108_000
    """Emulator frames after which a game is truncated."""


def _by_key(given: Any) -> Any:
    if isinstance(given, list | tuple) and all(isinstance(key, str) for key in given):
        return dict.fromkeys(given, "last")
    return given


InfoKeys = Annotated[dict[str, Literal["last", "mean", "sum", "max"]], BeforeValidator(_by_key)]


class EnvConfig(Section):
    """The environment."""

    id: Annotated[str, Field(min_length=1)]
    """A Gymnasium id, `module:Id-v0`, or `module:callable`. The working directory is importable."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the environment."""
    wrappers: tuple[Annotated[Component, one_of()], ...] = ()
    """Gymnasium wrappers as `module:name`, innermost first. A loaded policy doesn't have them."""
    metrics: InfoKeys = Field(default_factory=dict)
    """Keys of `info` to log: a list, or each with its episode's `last`, `mean`, `sum` or `max`."""
    step_timeout_seconds: Timeout = 60.0
    """An actor whose environment takes longer over a step exits, to be replaced. null is never."""
    reset_timeout_seconds: Timeout = 600.0
    """The same for making or resetting one."""
    atari: AtariConfig = AtariConfig()
