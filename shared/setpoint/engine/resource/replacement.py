"""The reads that come before a deletion makes way for a creation, so that a typo costs no resource."""

from collections.abc import Sequence

from setpoint.engine.resource.decide import Act
from setpoint.engine.resource.situation import Situation
from setpoint.engine.scope.cloud import Cloud
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Location
from setpoint.model.state.records import Record
from setpoint.model.values import replace


def objection(cloud: Cloud, situation: Situation, act: Act, needs: Sequence[Record]) -> str | None:
    """Why the replacement would fail, as far as can be seen. `needs` are the successor's dependencies."""
    try:
        cause = _in_the_way(cloud, situation, needs)
        if cause is None and act.rehearsal:
            cloud.rehearse(situation.record, *act.rehearsal)
        for action in act.actions if cause is None and act.changes else ():
            if action.verb in ("update", "delete"):
                cloud.rehearse(situation.record, situation.record.entry.location, action)
    except CloudError as error:
        if error.fault is not Fault.PERMANENT:
            raise
        cause = str(error)
    return cause and f"not deleted, since its replacement could not be made: {cause}"


def _in_the_way(cloud: Cloud, situation: Situation, needs: Sequence[Record]) -> str | None:
    def exists(kind: str, location: Location) -> bool:
        entry = replace(situation.record.entry, kind=kind, location=location)
        return cloud.read(replace(situation.record, entry=entry), alone=True) is not None

    kind, successor = situation.kind, situation.successor
    if successor is None:
        return None
    location = kind.locate(successor.spec)
    if not successor.record.entry.adopt and exists(kind.name, location):
        return f"{location.name} exists already. Add `adopt: true` to take it over."
    declared = {(other.entry.kind, other.entry.location) for other in needs}
    for parent in kind.parents(successor.spec):
        if parent not in declared and not exists(*parent):
            return f"there is no {parent[0]} {parent[1].name} in {parent[1].scope}"
    return None
