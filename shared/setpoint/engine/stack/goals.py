"""What a run asks of each resource record. Pure, so `plan` and the stack's step share it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from setpoint.engine.resource.power import PowerRules
from setpoint.engine.stack import prune
from setpoint.engine.stack.graph import linked
from setpoint.model.manifest import Entry, Manifest
from setpoint.model.state.records import Fate, Record, digest, identity_id
from setpoint.model.state.stacks import Stack
from setpoint.model.values import replace


@dataclass(frozen=True)
class Assignment:
    records: list[Record]
    """Every record of the run. Dependencies come before their dependants."""
    dropped: list[Record]
    """Records that an earlier run let go of."""


def assign(
    stack: Stack, manifest: Manifest, existing: Mapping[str, Record], new_mark: Callable[[], str], now: float
) -> Assignment:
    """`existing` holds the stack's records, and those of the identities that the manifest names."""
    run = _Run(stack, {entry.key for entry in manifest.entries}, existing, new_mark, now)
    entries = () if stack.destroyed else manifest.entries
    staying = {entry.key: run.stay(entry, rank) for rank, entry in enumerate(entries)}
    ids = {record.id for record in staying.values()}
    own = [old for old in existing.values() if old.stack == stack.name]
    dropped = [old for old in own if old.id not in ids and old.gone and not old.busy and old.run < stack.run]
    done = ids | {old.id for old in dropped}
    members = [run.carry(old) for old in own if old.id not in done and old.parent in ids]
    leavers = [old for old in own if old.id not in done and old.parent not in ids]
    doomed = prune.doomed(leavers, entries) if manifest.prune else set()
    hold = prune.hold(stack, sum(not run.under_way(old) for old in leavers if old.id in doomed), own, ids)
    leaving = [run.leave(old, staying.get(old.entry.key), old.id in doomed, hold) for old in leavers]
    return Assignment(linked(_in_order(manifest, staying, leaving) + members, existing), dropped)


def _in_order(manifest: Manifest, staying: dict[str, Record], leaving: list[Record]) -> list[Record]:
    replaces = defaultdict(list)
    for record in leaving:
        if record.superseded:
            replaces[record.entry.key].append(record)
    # Until its replacement is allowed, a resource stands in for its key, and dependants go on following it.
    stand_ins = {record.entry.key: record for record in leaving if record.superseded and record.fate == "keep"}
    ordered = []
    for key, record in staying.items():
        needs = tuple((stand_ins.get(other) or staying[other]).id for other in manifest.needs.get(key, ()))
        links = replace(record.links, needs=needs, replaces=tuple(old.id for old in replaces.get(key, ())))
        if stand_in := stand_ins.get(key):
            record = replace(record, refusal=record.refusal or _needs_replace(stand_in, record.entry))
            ordered.append(replace(stand_in, links=replace(stand_in.links, needs=needs)))
        ordered.append(replace(record, links=links))
    rest = [record for record in leaving if record is not stand_ins.get(record.entry.key)]
    rest.sort(key=lambda record: (-record.revision, record.rank))
    return ordered + rest


class _Run:
    def __init__(
        self, stack: Stack, keys: set[str], existing: Mapping[str, Record], new_mark: Callable[[], str], now: float
    ) -> None:
        self._stack = stack
        self._existing = existing
        self._new_mark = new_mark
        self._now = now
        self._power = PowerRules(stack)
        own = (record for record in existing.values() if record.stack == stack.name and record.phase != "released")
        self._by_key = {record.entry.key: record for record in sorted(own, key=lambda record: record.revision)}
        self._selectors = {key: record for key, record in self._by_key.items() if record.entry.selects}
        self._renamed = {old.entry.location: old for key, old in self._selectors.items() if key not in keys}

    def stay(self, entry: Entry, rank: int) -> Record:
        stack = self._stack
        id, refusal = self._place(entry)
        old = self._existing.get(id)
        if old is None or old.stack != stack.name or (old.phase == "released" and not old.busy):
            old = self._blank(id, entry, old)
        if old.run == stack.run:
            return old
        applying = stack.applied > (old.run or stack.spread)
        before = old if old.run else self._by_key.get(entry.key)
        state, state_run = (before.entry.state, before.state_run) if before else ("present", 0)
        state_run = state_run if entry.state == state else stack.applied
        record = replace(
            self._restarted(old),
            entry=entry,
            revision=stack.revision.number,
            rank=rank,
            fate="delete" if entry.state == "absent" else "keep",
            parent=None,
            boundary=before.boundary if before else stack.applied_at,
            pending=before.pending if before else None,
            scheduled=bool(before and before.scheduled),
            editing=old.editing or applying or not old.run,
            state_run=state_run,
            refusal=refusal,
        )
        if entry.state == "absent" and not applying and (old.gone or not old.run):
            return replace(record, phase="deleted", down=True, refusal=None, due=None)
        return self._power.applied_to(record)

    def carry(self, old: Record) -> Record:
        """A selector's match has no goal until its selector has searched again."""
        if old.run == self._stack.run:
            return old
        record = replace(self._restarted(old), power=None, rule=None)
        return record if old.intent or record.paused else replace(record, phase="ready", due=None)

    def under_way(self, old: Record) -> bool:
        """Whether an earlier run let its deletion go ahead."""
        return old.fate in ("discard", "delete") and old.run < self._stack.run

    def leave(self, old: Record, successor: Record | None, pruned: bool, hold: str | None) -> Record:
        if old.run == self._stack.run:
            return old
        record = replace(self._restarted(old), power=None, rule=None)
        if self._stack.destroyed:
            return replace(record, fate=self._fate_at_destroy(old))
        if pruned:
            if hold and not self.under_way(old) and old.fate == "keep":
                # Its power and names are looked after, but its settings are of a revision that is over.
                kept = replace(self._restarted(old), entry=replace(old.entry, drift="ignore"), editing=False)
                return self._power.applied_to(replace(kept, refusal=hold, following=False))
            return replace(record, fate="discard")
        if not _is_replaced(old, successor) or successor is None:
            return replace(record, fate="release")
        record = replace(record, links=replace(record.links, successor=(successor.id,)))
        allow = successor.entry.allow_adopted if old.tenure == "adopted" else successor.entry.allow
        if "replace" in allow and not successor.refusal:
            return replace(record, fate="delete" if old.tenure == "adopted" else "discard")
        # It stands in for its key until the replacement is allowed, so it keeps following the stack's power.
        entry = replace(old.entry, manage="power", state=successor.entry.state, schedule=successor.entry.schedule)
        return self._power.applied_to(replace(record, fate="keep", entry=entry, state_run=successor.state_run))

    def _fate_at_destroy(self, old: Record) -> Fate:
        # What had left the file before the destroy is no longer the stack's, even if its release is pending.
        return "discard" if old.entry.deletable and old.fate != "release" else "release"

    def _place(self, entry: Entry) -> tuple[str, str | None]:
        """Its record's id. An observer, or a stack that came second, gets a record of its own."""
        shared = identity_id(entry)
        private = digest(self._stack.name, shared)
        if entry.selects:
            return self._selector_id(entry), None
        if entry.manage == "observe":
            return private, None
        holder = self._existing.get(shared)
        free = holder is None or ((holder.gone or holder.entry.yields) and not holder.busy and not holder.intent)
        if holder and not free and holder.stack not in (None, self._stack.name):
            return private, (
                f"the stack `{holder.stack}` holds it, as `{holder.entry.key}`. Take it out of that stack, "
                "or say `manage: observe` here."
            )
        return shared, None

    def _selector_id(self, entry: Entry) -> str:
        """Its matches remember whom it stopped, so it stays the same through a rename or a change of its labels."""
        earlier = self._selectors.get(entry.key) or self._renamed.pop(entry.location, None)
        return earlier.id if earlier else digest(self._stack.name, entry.key, identity_id(entry))

    def _blank(self, id: str, entry: Entry, old: Record | None) -> Record:
        record = Record(id, self._stack.name, entry, self._new_mark())
        return replace(record, memo=old.memo, uid=old.uid, version=old.version) if old else record

    def _restarted(self, old: Record) -> Record:
        stack, failure = self._stack, old.failure
        retry = stack.applied > old.run or (failure and failure.verb in ("start", "stop", "withdraw"))
        record = replace(
            restarted(old, stack.run, self._now),
            request=stack.request,
            paused=stack.paused,
            failure=None if retry else failure,
            fresh=max(old.fresh, stack.asked),
        )
        return replace(record, phase="paused", due=None) if stack.paused and not old.intent else record


def restarted(old: Record, run: int, now: float) -> Record:
    """Clears the progress of the run before. An open intent stays, to be settled first."""
    return replace(
        old,
        run=run,
        refusal=None,
        links=replace(old.links, replaces=(), successor=()),
        drifting=False,
        recalled=(),
        phase="waiting",
        reason=None,
        cause=None,
        waiting_for=None,
        downward=False,
        differences=(),
        actions=() if old.settled else old.actions,
        writes={},
        tries=0,
        in_transition=False,
        deleted=False,
        fanned=False,
        down=False,
        serving=False,
        since=now,
        due=now,
    )


def _is_replaced(old: Record, successor: Record | None) -> bool:
    if successor is None or successor.entry.manage != "all":
        return False
    owned = old.claimed and old.entry.deletable and old.fate != "release" and not old.gone
    return bool(owned) and identity_id(old.entry) != identity_id(successor.entry)


def _needs_replace(old: Record, entry: Entry) -> str:
    before, after = {"kind": old.entry.kind, **old.entry.identity}, {"kind": entry.kind, **entry.identity}
    name = next((name for name in after if before.get(name) != after[name]), "name")
    where = "on the resource itself, since it was adopted" if old.tenure == "adopted" else "to let it"
    return (
        f"{name} changes from {before.get(name)} to {after.get(name)}, which deletes it and makes another. "
        f"Add `allow: [replace]` {where}, or use a new key to keep both."
    )
