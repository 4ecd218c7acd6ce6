"""Checks the settings of a successor: those in the file, together with those that it inherits."""

from typing import TypeVar

from setpoint.model.errors import BadInput, Refusal
from setpoint.model.kind import Json
from setpoint.model.options.values import Options

SpecT = TypeVar("SpecT", bound=Options)


def checked(spec_type: type[SpecT], merged: Json) -> SpecT:
    """Raises `Refusal` if a file with these options would be refused."""
    try:
        return spec_type.parse(merged)
    except BadInput as error:
        causes = "; ".join(map(str, error.problems))
        raise Refusal(
            f"the file does not fit the settings that the new resource inherits from the old: {causes}. "
            "Declare those options in the file"
        ) from None
