"""Whether a prune is large enough to need a person's approval. Pure."""

from collections.abc import Sequence

from setpoint.model.records import Record
from setpoint.model.stacks import Stack

_MANY = 20
_FEW = 3
_SHARE = 0.3


def prunable(record: Record) -> bool:
    made = record.tenure == "created" or record.born is not None
    return made and record.entry.deletable and record.fate != "release"


def hold(stack: Stack, doomed: int, own: Sequence[Record], staying: set[str]) -> str | None:
    """`own` are the stack's records from before, and `staying` the ids of those that the file still has."""
    held = [record for record in own if record.claimed and not record.gone]
    everything = not any(record.id in staying for record in held)
    large = everything or doomed > _MANY or (doomed > _FEW and doomed > _SHARE * len(held))
    if not doomed or not large or stack.approved == stack.revision.number:
        return None
    return (
        f"this revision would delete {doomed:,} of the stack's {len(held):,} resources, so the prune is held. "
        f"If that is meant, run `setpoint approve {stack.name} --revision {stack.revision.number}`."
    )
