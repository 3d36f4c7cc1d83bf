"""A config value that names a class or function, together with its arguments."""

from collections.abc import Mapping
from typing import Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    model_serializer,
    model_validator,
)

from pronk.errors import suggest


class Component(BaseModel):
    """A name with settings, written as `NAME` or as `{name: NAME, SETTING: VALUE, ...}`."""

    model_config = ConfigDict(extra="allow", frozen=True)
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    name: str

    @property
    def settings(self) -> Mapping[str, JsonValue]:
        return self.__pydantic_extra__

    @model_validator(mode="before")
    @classmethod
    def _allow_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @model_serializer
    def _shortest(self) -> Any:
        return {"name": self.name, **self.settings} if self.settings else self.name


def one_of(*built_in: str) -> BeforeValidator:
    """Returns a validator that accepts these names, in any case, or a user's `module:name`."""

    def check(given: Any) -> Any:
        if isinstance(given, Component):
            return given
        name = given.get("name") if isinstance(given, Mapping) else given
        if not isinstance(name, str):
            raise ValueError("should be a name, or {name: NAME, ...} with its settings")
        if ":" not in name and (name := name.lower()) not in built_in:
            choices = ", ".join(built_in) + " or " * bool(built_in)
            raise ValueError(
                f"should be {choices}module:name, not {name!r}{suggest(name, built_in)}"
            )
        return {**given, "name": name} if isinstance(given, Mapping) else name

    return BeforeValidator(check)
