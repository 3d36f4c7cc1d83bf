"""The `env` section."""

from typing import Annotated

from pydantic import Field, JsonValue

from pronk.config.section import Count, Fraction, Section, Whole


class AtariConfig(Section):
    """Preprocessing for Atari games. These keys decide it, whatever the id's own defaults are."""

    frame_size: Annotated[Count, Field(ge=8, le=210)] = 84
    """Height and width of the greyed frames, in pixels."""
    frame_skip: Count = 4
    """Emulator frames in a step. The step shows the maximum of its last two."""
    frame_stack: Count = 4
    """Steps' frames in an observation."""
    sticky_actions: Fraction = 0.0
    """The chance, on each frame, that the previous action is repeated in place of the new one."""
    noop_max: Whole = 30
    """The most idle frames at the start of a game; their number is random."""
    fire_on_reset: bool = True
    """Press FIRE at the start of a game, where the game has that action."""
    full_action_space: bool = False
    """All 18 actions, and not only those that the game uses."""
    terminal_on_life_loss: bool = True
    """A lost life ends the return that is trained on. Reported returns are whole games' anyway."""
    max_frames: Annotated[Count, Field(lt=2**31)] = 108_000
    """Emulator frames after which a game is truncated."""


class EnvConfig(Section):
    """The environment."""

    id: Annotated[str, Field(min_length=1)]
    """A Gymnasium id, `module:Id-v0`, or `module:callable`. The working directory is importable."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the environment."""
    atari: AtariConfig = AtariConfig()
