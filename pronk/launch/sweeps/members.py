"""A sweep's members, and sweep.json, from which a sweep resumes."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, JsonValue, ValidationError

from pronk.errors import InputError
from pronk.host.files import replacing

FILE = "sweep.json"
_LONGEST_NAME = 80

State = Literal["waiting", "done", "failed", "pruned", "replaced"]


class Member(BaseModel):
    """One run of a sweep. It is `waiting` until it has ended, so a killed sweep resumes it."""

    name: str = Field(pattern=r"^\d+[\w.+=-]*$")
    """Its run directory, in the sweep's folder."""
    settings: dict[str, JsonValue]
    """Its values of the swept settings, and its seed."""
    state: State = "waiting"
    cause: str = ""
    """Why it failed."""
    env_steps: int = 0
    return_mean: float | None = None
    """In self-play, this is the win rate."""
    has_reached_goal: bool = False
    steps: int | None = None
    """In a population, its `stop.steps` for the present round."""
    parent: str | None = None
    """In a population, the member whose weights it began with."""
    inherited_steps: int = 0
    """The steps that those weights had been trained on."""

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Higher is better. Of the members that reach the goal, the soonest is the best."""
        if self.has_reached_goal:
            return True, True, -self.env_steps - self.inherited_steps
        return False, self.return_mean is not None, self.return_mean or 0.0


class Sweep(BaseModel):
    """The contents of sweep.json."""

    format_version: Literal[1] = 1
    request: dict[str, JsonValue]
    """The arguments that must stay the same when the sweep is resumed."""
    members: list[Member] = Field(default_factory=list)
    rounds: int = 0
    """The rounds that a population has begun."""

    @classmethod
    def opened(cls, folder: Path, request: dict[str, Any]) -> Self:
        """Returns the sweep that `folder` holds, or a new one."""
        request = json.loads(json.dumps(request))
        with suppress(FileNotFoundError):
            try:
                sweep = cls.model_validate_json((folder / FILE).read_bytes())
            except ValidationError:
                raise InputError(f"{folder / FILE} is damaged, or is not a sweep's") from None
            for key, value in request.items():
                if (saved := sweep.request.get(key)) != value:
                    raise InputError(
                        f"{folder} holds a sweep whose {key} is {json.dumps(saved)}, not "
                        f"{json.dumps(value)}; give the same to resume it, or use another --dir"
                    )
            return sweep
        return cls(request=request)

    def save(self, folder: Path) -> None:
        with replacing(folder / FILE) as draft:
            draft.write_text(self.model_dump_json(indent=2) + "\n", "utf-8")

    def add(self, settings: dict[str, Any], **fields: Any) -> Member:
        words = (f"{key.rpartition('.')[2]}={value}" for key, value in settings.items())
        name = re.sub(r"[^\w.+=-]+", "-", "_".join([f"{len(self.members):03}", *words]), flags=re.A)
        self.members.append(
            member := Member(name=name[:_LONGEST_NAME], settings=settings, **fields)
        )
        return member

    def in_state(self, *states: State) -> list[Member]:
        return [member for member in self.members if member.state in states]
