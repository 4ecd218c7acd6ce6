"""`setpoint rollback`."""

from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from setpoint.cli import consent
from setpoint.cli.session import Session
from setpoint.cli.show.output import say
from setpoint.engine.views.report import Report
from setpoint.model.commands import Rollback
from setpoint.model.errors import BadInput, CloudError
from setpoint.model.kind import Json
from setpoint.model.state.ids import digest


def command_for(session: Session, stack: str, to: int | None) -> Rollback:
    """The rollback as it would be with a yes, so that its plan shows all that a yes would allow."""
    with session.runtime() as runtime:
        restores = runtime.engine.stack(stack).revision.restores
        if to is None and restores and _marker(session, stack, restores).exists():
            to = restores
        _, number = runtime.engine.admit.restorable(stack, to)
    return Rollback(action="rollback", stack=stack, to=number, yes=True)


def roll_back(session: Session, command: Rollback, yes: bool, wait: bool) -> Report:
    assert command.to is not None
    say(f"Revision {command.to} of {command.stack} is to be applied again.", stderr=session.as_json)
    body = {"action": "rollback", "stack": command.stack, "to": command.to} | _consent(session, command, yes)
    marker = _marker(session, command.stack, command.to)
    with suppress(OSError):  # Without a state folder, the engine still finishes a rollback that is under way.
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    report = session.command(body, wait)
    with suppress(OSError):
        marker.unlink()
    return report


def _consent(session: Session, command: Rollback, yes: bool) -> Json:
    """Shows the plan, since no file tells the person what a rollback changes. Returns the keys for the message."""
    with session.draft(command) as draft:
        try:
            plan = session.plan_of(draft)
        except CloudError:
            # A deployment does the work with its own credentials, and blocks any disruption that has had no yes.
            if not session.settings.hosted_project:
                raise
            return {"yes": yes}
    session.show_plan(plan, stderr=True)
    if plan.disrupts and not yes:
        if not consent.is_terminal():
            raise BadInput("this rollback is disruptive, as the plan above shows. Add --yes to go ahead.")
        consent.ask(plan, "rollback")
    return {"yes": True} if yes else {"yes": plan.disrupts, "review": plan.review.model_dump()}


def _marker(session: Session, stack: str, revision: int) -> Path:
    """This file exists while a rollback is running, and so is left behind by one that is killed.

    Another process may finish the killed rollback. Without the file, running the command again would then undo it.
    """
    return user_state_path("setpoint-rollbacks") / digest(session.settings.place, stack, str(revision))
