"""Holds an apply to the plan that a person has reviewed. A disruption which that plan did not list is blocked.

The stack stores the plan's disruptions as short digests, so that a plan for thousands of resources fits its document.
There is a digest for each fact: the effect on that very resource, each option that causes it, and each loss. So an
apply may turn out to need less than its plan listed, but never more.
"""

from collections.abc import Sequence

from setpoint.model.state.attempt import Permit
from setpoint.model.state.ids import digest
from setpoint.model.state.records import Record

_DIGEST_LENGTH = 8
_ANY_CAUSE = "any cause"


def digests_of(permits: Sequence[Permit], for_any_cause: bool = False) -> tuple[str, ...]:
    """`for_any_cause` is for a resource that the cloud was working on, so that the plan could not compare it."""
    found = [each for permit in permits for each in _facts(permit)]
    found += [_digest(permit, _ANY_CAUSE) for permit in permits if for_any_cause]
    return tuple(dict.fromkeys(found))


def objection(permits: Sequence[Permit], reviewed: Sequence[str] | None) -> str | None:
    """Why the request may not have these permits. `reviewed` is `None` for a request that is bound to no plan."""
    if reviewed is None:
        return None
    listed = set(reviewed)
    for permit in permits:
        if _digest(permit, _ANY_CAUSE) not in listed and not listed.issuperset(_facts(permit)):
            cause = f" for {', '.join(permit.fields)}" if permit.fields else ""
            loss = f", losing {'; '.join(permit.loses)}" if permit.loses else ""
            return f"this would {permit.effect} it{cause}{loss}, and nobody has agreed to that"
    return None


def advice(record: Record) -> str:
    if record.goal.request and record.goal.request.action == "rollback":
        return "To go ahead, send the rollback again with `--yes`, and name the same revision with `--to`"
    return "Make a new plan, and apply that"


def _facts(permit: Permit) -> list[str]:
    """An ephemeral address changes at every start, so its value is no part of what a person agrees to."""
    options = [f"option {field.partition('.')[0]}" for field in permit.fields]
    losses = [f"loses {loss}" for loss in permit.loses if loss not in permit.ephemeral]
    return [_digest(permit, fact) for fact in ("", *options, *losses)]


def _digest(permit: Permit, fact: str) -> str:
    return digest(permit.effect, permit.uid or "", fact)[:_DIGEST_LENGTH]
