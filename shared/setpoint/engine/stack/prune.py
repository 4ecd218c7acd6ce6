"""What a prune deletes, and whether that is enough to need a person's approval. Pure."""

from collections.abc import Sequence

from setpoint.model.manifest import Entry
from setpoint.model.state.records import Record, identity_id
from setpoint.model.state.stacks import Stack

_MANY = 20
_FEW = 3
_SHARE = 0.3


def doomed(leavers: Sequence[Record], entries: Sequence[Entry]) -> set[str]:
    """The ids of those to delete. What is being replaced, or is now merely observed, has not left the file."""
    named = {name for entry in entries for name in (entry.key, identity_id(entry))} if leavers else set()
    made = (old for old in leavers if old.tenure == "created" or old.born)
    return {
        old.id for old in made if old.entry.deletable and old.fate != "release" and not {old.id, old.entry.key} & named
    }


def hold(stack: Stack, count: int, own: Sequence[Record], staying: set[str]) -> str | None:
    """`own` are the stack's records from before, and `staying` the ids of those that the file still has."""
    held = [record for record in own if record.claimed and not record.gone]
    everything = not any(record.id in staying for record in held)
    large = (
        any(record.reprieved for record in held)
        or everything
        or count > _MANY
        or (count > _FEW and count > _SHARE * len(held))
    )
    if not count or not large or stack.approved == stack.revision.number:
        return None
    return (
        f"this revision would delete {count:,} of the stack's {len(held):,} resources, so the prune is held. "
        f"If that is meant, run `setpoint approve {stack.name} --revision {stack.revision.number}`."
    )
