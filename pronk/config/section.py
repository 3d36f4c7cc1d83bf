"""The base class of the config's sections, and the validated types of their values."""

import os
from contextlib import suppress
from typing import Annotated, Any, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

DESCRIBE_VARIABLE = "PRONK_DESCRIBE_SETTINGS"
"""If this is set, each field's docstring is read as its description, which slows every start."""
MAX_SECONDS = 1e9
"""About 32 years. The system's timers overflow at nine times this."""
SMALLEST_FLOAT32, LARGEST_FLOAT32 = 1.2e-38, 3.4e38
DRAFT = "draft"
"""The validation context of a config whose sizes have not been fitted to each other yet."""


def _numeric(value: Any) -> Any:
    """Refuses booleans, and parses text such as "1e6", which `helm --set` passes as a string."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str):
        with suppress(ValueError):
            return int(value) if value.isdigit() else float(value)
    return value


def _lowercase(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def as_list(given: Any) -> Any:
    """Lets a list of one name be written as that name."""
    return [given] if isinstance(given, str | int) else given


def _timeout(seconds: float | None) -> float | None:
    if seconds and seconds > MAX_SECONDS:
        raise ValueError(f"should be at most {MAX_SECONDS:.0e} seconds, or `off` for never")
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
"""Reads `off` and false as null, since Helm deletes null values and reads `off` as false."""
Limit = Annotated[Positive | None, MayBeOff]
Timeout = Annotated[Limit, AfterValidator(_timeout)]
InFloat32 = AfterValidator(_float32)
"""Checks that a value applied to tensors neither overflows float32 nor rounds to zero."""
Scale = Annotated[Positive, InFloat32]
Weight = Annotated[NonNegative, InFloat32]
AnyCase = BeforeValidator(_lowercase)
"""Makes a choice among names case-insensitive."""


class Section(BaseModel):
    """A group of immutable, validated settings. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,  # A process validates few of the sections by themselves.
        use_attribute_docstrings=DESCRIBE_VARIABLE in os.environ,
    )

    @model_validator(mode="before")
    @classmethod
    def _allow_empty(cls, given: Any) -> Any:
        """Treats a section, list or mapping with nothing under its YAML key as empty."""
        if not isinstance(given, dict):
            return {} if given is None else given
        given = dict(given)
        for key, field in cls.model_fields.items():
            kind = get_origin(field.annotation)
            if kind in (dict, tuple) and given.get(key, ...) is None:
                given[key] = {} if kind is dict else ()
        return given
