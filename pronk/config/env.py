"""The `env` section."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue

from pronk.config.component import Component, one_of
from pronk.config.section import Count, Fraction, Section, Timeout, Whole


class AtariConfig(Section):
    """Preprocessing for Atari games. These keys override the defaults of the game's id."""

    frame_size: Annotated[Count, Field(ge=8, le=210)] = 84
    """Side of the greyscale frames, in pixels."""
    frame_skip: Annotated[Count, Field(le=1000)] = 4
    """Emulator frames per step. The last two are max-pooled."""
    frame_stack: Annotated[Count, Field(le=256)] = 4
    """Frames per observation."""
    sticky_actions: Fraction = 0.0
    """Chance per frame of repeating the previous action."""
    noop_max: Annotated[Whole, Field(le=100_000)] = 30
    """Maximum random no-op frames at a game's start."""
    fire_on_reset: bool = True
    """Press FIRE at the start of a game that has that action."""
    full_action_space: bool = False
    """Use all 18 actions, not only those that the game uses."""
    terminal_on_life_loss: bool = True
    """A lost life ends the training episode. Reported returns still cover whole games."""
    max_frames: Annotated[Count, Field(lt=2**31)] = 108_000
    """Frames before a game is truncated."""


def _by_key(given: Any) -> Any:
    if isinstance(given, list | tuple) and all(isinstance(key, str) for key in given):
        return dict.fromkeys(given, "last")
    return given


InfoKeys = Annotated[dict[str, Literal["last", "mean", "sum", "max"]], BeforeValidator(_by_key)]


class EnvConfig(Section):
    """The environment's settings."""

    id: Annotated[str, Field(min_length=1)]
    """A Gymnasium id, `module:Id-v0`, or `module:callable`. The working directory is importable."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """The environment's keyword arguments."""
    wrappers: tuple[Annotated[Component, one_of()], ...] = ()
    """Wrappers as `module:name`, innermost first. Loaded policies don't apply them."""
    metrics: InfoKeys = Field(default_factory=dict)
    """Keys of `info` to log: a list, or a mapping to each episode's `last`, `mean`, `sum` or
    `max`."""
    step_timeout_seconds: Timeout = 60.0
    """If a step takes longer than this, the actor exits and is replaced."""
    reset_timeout_seconds: Timeout = 600.0
    """The time limit for making or resetting an environment."""
    atari: AtariConfig = AtariConfig()
