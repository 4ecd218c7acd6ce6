"""`setpoint history`."""

from collections.abc import Sequence

from setpoint.cli.session import Session
from setpoint.cli.show import render
from setpoint.cli.show.output import Part, console, count, print_json, say
from setpoint.engine.views.history import Edit, history
from setpoint.model.times import wall_clock

_NAMED = 5


def show(session: Session, name: str, as_json: bool) -> None:
    with session.runtime() as runtime:
        stack, edits = history(runtime.engine.state, name)
    if as_json:
        print_json({"stack": name, "revisions": [edit.as_json() for edit in edits]})
    elif not edits:
        say(f"The stack `{name}` was destroyed, and its revisions with it.")
    else:
        header: list[Part] = [(title, "bold") for title in ("REVISION", "WHEN", "BY", "WHAT")]
        rows: list[list[Part]] = [
            [str(each.revision.number), wall_clock(each.revision.at, stack.zone), each.revision.by or "", _what(each)]
            for each in edits
        ]
        console().print(render.table([header, *rows]))


def _what(edit: Edit) -> str:
    parts = [
        edit.revision.restores and f"back to revision {edit.revision.restores}",
        edit.added and f"added {_few(edit.added)}",
        edit.removed and f"removed {_few(edit.removed)}",
        edit.changed and f"changed {_few([f'{key} ({_few(names)})' for key, names in edit.changed])}",
        edit.settings and f"changed the stack's {_few(edit.settings)}",
    ]
    return "; ".join(part for part in parts if isinstance(part, str)) or count(edit.resources, "resource")


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")
