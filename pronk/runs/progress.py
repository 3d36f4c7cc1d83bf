"""How far a run has come: the part of a checkpoint that is neither config nor tensors."""

from pydantic import BaseModel, Field


class Progress(BaseModel):
    """Counts over all of a run's incarnations. No count of steps includes dummy steps."""

    seconds: float = 0.0
    env_steps: int = 0
    trained_steps: int = 0
    batches: int = 0
    updates: int = 0
    episodes: int = 0
    recent_returns: list[float] = Field(default_factory=list)
    recent_lengths: list[int] = Field(default_factory=list)
    recent_info: dict[str, list[float | None]] = Field(default_factory=dict)
    score: float | None = None
    """The mean return that decides stopping and the best checkpoint, if there is a fair one yet."""
