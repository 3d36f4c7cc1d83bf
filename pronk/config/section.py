"""What all the config's sections have in common."""

from contextlib import suppress
from typing import Annotated, Any, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MOST_SECONDS = 1e9
"""About 32 years. The system's timers overflow at nine times this."""
SMALLEST_FLOAT32, LARGEST_FLOAT32 = 1.2e-38, 3.4e38


def _numeric(value: Any) -> Any:
    """Refuses a flag. Takes text like "1e6", which is what `helm --set` makes of that number."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str):
        with suppress(ValueError):
            return int(value) if value.isdigit() else float(value)
    return value


def _folded(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _timeout(seconds: float | None) -> float | None:
    if seconds and seconds > MOST_SECONDS:
        raise ValueError(f"should be at most {MOST_SECONDS:.0e} seconds, or `off` for never")
    return seconds


def _float32(number: float | None) -> float | None:
    if number and not SMALLEST_FLOAT32 <= number <= LARGEST_FLOAT32:
        raise ValueError(f"should fit float32, from {SMALLEST_FLOAT32} to {LARGEST_FLOAT32}")
    return number


Numeric = BeforeValidator(_numeric)
Whole = Annotated[int, Numeric, Field(ge=0, lt=2**64)]
Count = Annotated[Whole, Field(ge=1)]
Number = Annotated[float, Numeric, Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Decay = Annotated[Number, Field(ge=0, lt=1)]
MayBeOff = BeforeValidator(lambda given: None if given is False or given == "off" else given)
"""To Helm, null means "forget this value". It also reads a bare `off` as false."""
Limit = Annotated[Positive | None, MayBeOff]
Timeout = Annotated[Limit, AfterValidator(_timeout)]
InFloat32 = AfterValidator(_float32)
"""For a setting that is applied to tensors, where it must not overflow or round to zero."""
Scale = Annotated[Positive, InFloat32]
Weight = Annotated[NonNegative, InFloat32]
AnyCase = BeforeValidator(_folded)
"""Lets a choice among names be written in capitals too."""


class Section(BaseModel):
    """Settings that are checked once and never change. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _allow_empty(cls, given: Any) -> Any:
        """A section, a list or a mapping with nothing under its key has nothing in it."""
        if not isinstance(given, dict):
            return {} if given is None else given
        given = dict(given)
        for key, field in cls.model_fields.items():
            kind = get_origin(field.annotation)
            if kind in (dict, tuple) and given.get(key, ...) is None:
                given[key] = {} if kind is dict else ()
        return given
