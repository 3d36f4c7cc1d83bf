"""Schedules: settings whose value changes as training goes on."""

from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic.fields import FieldInfo

from pronk.config.section import LARGEST_FLOAT32, NonNegative, Whole


def _checked(given: Any, parse: ValidatorFunctionWrapHandler) -> Any:
    try:
        schedule = parse(given)
    except ValidationError:
        raise ValueError(
            "should be a number from 0, or a list of [steps, number] like [[0, 1e-3], [1e6, 0]]"
        ) from None
    if schedule == ():
        raise ValueError("should have at least one point")
    if isinstance(schedule, tuple) and any(a[0] >= b[0] for a, b in pairwise(schedule)):
        raise ValueError("should have steps that rise from each point to the next")
    return schedule


def _at_most(limit: float) -> AfterValidator:
    def check(schedule: Any) -> Any:
        values = [value for _, value in schedule] if isinstance(schedule, tuple) else [schedule]
        if max(values) > limit:
            raise ValueError(f"should be from 0 to {limit:g}")
        return schedule

    return AfterValidator(check)


_Points = Annotated[NonNegative | tuple[tuple[Whole, NonNegative], ...], WrapValidator(_checked)]
FractionSchedule = Annotated[_Points, _at_most(1)]
Schedule = Annotated[_Points, _at_most(LARGEST_FLOAT32)]
"""A constant, or (trained steps, value) points: linear between them and constant outside."""


def is_schedule(field: FieldInfo) -> bool:
    return WrapValidator(_checked) in field.metadata


def value_at(schedule: Schedule, steps: int) -> float:
    """The schedule's value once `steps` steps have been trained on."""
    if not isinstance(schedule, tuple):
        return schedule
    for (start, first), (end, last) in pairwise(schedule):
        if steps < end:
            return first + (last - first) * max(0, steps - start) / (end - start)
    return schedule[-1][1]
