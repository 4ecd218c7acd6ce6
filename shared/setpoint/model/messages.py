"""What travels on the topics: commands from outside, and the engine's own wakes."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from setpoint.model import source
from setpoint.model.errors import BadInput
from setpoint.model.manifest import StackName
from setpoint.model.options import CommaList, Options, suggestion

STACKS = "stack"
"""The family whose steps work on stack records. It makes no cloud call."""


@dataclass(frozen=True)
class Wake:
    """Identity only: what to do is in the record."""

    family: str
    id: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,62}$")]


_WAKE = TypeAdapter(Wake)


class _Command(Options):
    request_id: Annotated[str, Field(max_length=200)] | None = None


class Apply(_Command):
    action: Literal["apply"]
    manifest: Any


class SetPower(_Command):
    action: Literal["start", "stop"]
    stack: StackName
    only: Annotated[list[str], CommaList, Field(min_length=1)] | None = None


class Destroy(_Command):
    action: Literal["destroy"]
    stack: StackName


Command = Apply | SetPower | Destroy
_COMMANDS: dict[str, type[Command]] = {
    "apply": Apply,
    "start": SetPower,
    "stop": SetPower,
    "destroy": Destroy,
}


def read_command(data: bytes) -> Command:
    try:
        # Numbers stay as typed, as they do in a manifest.
        body = source.as_text(json.loads(data, parse_float=str, parse_int=str))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"a command is JSON, and this is not: {error}") from None
    action = body.get("action") if isinstance(body, dict) else None
    if not isinstance(action, str) or action not in _COMMANDS:
        hint = suggestion(str(action), _COMMANDS)
        raise BadInput(f"a command is an object whose `action` is one of {', '.join(_COMMANDS)}{hint}")
    return _COMMANDS[action].parse(body)


def read_wake(data: bytes) -> Wake:
    try:
        return _WAKE.validate_json(data)
    except ValidationError:
        raise BadInput("this is not one of Setpoint's own messages; commands go to setpoint-commands") from None
