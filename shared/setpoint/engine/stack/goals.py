"""What a run asks of each resource record. Pure, so `plan` and the stack's step share it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from setpoint.engine.resource import power, replacement, triggers
from setpoint.engine.stack import graph, permits, prune
from setpoint.engine.stack.places import Places
from setpoint.model.manifest import Entry, Manifest
from setpoint.model.state.attempt import Attempt, Unchecked
from setpoint.model.state.goal import Barred, Delete, Discard, Fate, Goal, Keep, Release, Spared
from setpoint.model.state.ids import identity_id
from setpoint.model.state.ownership import Adopted
from setpoint.model.state.power import PowerState, Unmanaged
from setpoint.model.state.records import Record, Seen
from setpoint.model.state.stacks import Stack, Teardown
from setpoint.model.state.status import Blocked, Failed, Gone, Paused, Queued, Ready

_NOT_ALLOWED = Spared("allowed", Blocked("its replacement is not allowed"))


@dataclass(frozen=True)
class Assignment:
    records: list[Record]
    """Every record of the run. Dependencies come before their dependants."""
    dropped: list[Record]
    """Records that an earlier request let go of."""


def assign(
    stack: Stack, manifest: Manifest, existing: Mapping[str, Record], new_mark: Callable[[], str], now: float
) -> Assignment:
    """`existing` holds the stack's records, and those of the identities that the manifest names."""
    own = [old for old in existing.values() if old.stack == stack.name]
    run = _Run(stack, Places(manifest, existing), existing, permits.spared(own), new_mark, now)
    staying = {entry.key: run.stay(entry, rank) for rank, entry in enumerate(manifest.entries)}
    ids = {record.id for record in staying.values()}
    others = [old for old in own if old.id not in ids]
    dropped = [old for old in others if run.is_done_with(old)]
    members = [run.carry(old) for old in others if old.links.selector in ids and not run.is_done_with(old)]
    leavers = [old for old in others if old.links.selector not in ids and not run.is_done_with(old)]
    doomed = prune.doomed(leavers, manifest.entries) if manifest.prune else []
    hold = prune.hold(stack, doomed, own, ids)
    pruned = {old.id: hold if hold and not prune.is_under_way(old) else Discard() for old in doomed}
    leaving = [run.leave(old, staying.get(old.entry.key), pruned.get(old.id)) for old in leavers]
    records = graph.linked(_in_order(manifest, _as_heirs(staying, dropped), leaving, existing) + members, existing)
    records = [run.unless_answered(record) for record in records]
    records = permits.with_checks(records, run.applied, f"{stack.name} {stack.consent.run}")
    return Assignment(permits.with_checks(records, run.approved, f"{stack.name} {stack.consent.run} approved"), dropped)


def _as_heirs(staying: dict[str, Record], dropped: Sequence[Record]) -> dict[str, Record]:
    """What a replaced resource left behind must not be dropped along with its record."""
    for old in dropped:
        if (heir := staying.get(old.entry.key)) and old.links.successor:
            staying[old.entry.key] = replacement.with_history_of(replacement.inheriting(heir, [old]), [old])
    return staying


def _in_order(
    manifest: Manifest, staying: dict[str, Record], leaving: list[Record], before: Mapping[str, Record]
) -> list[Record]:
    predecessors = defaultdict(list)
    for old in (old for old in leaving if old.links.successor):
        predecessors[old.entry.key].append(old.id)
    # Until it is replaced, a resource stands in for its key, and dependants go on following it.
    stand_ins = {old.entry.key: old for old in leaving if _stands_in(old, staying.get(old.entry.key))}
    ordered = []
    for key, record in staying.items():
        dependencies = tuple(
            (stand_ins.get(other) or staying[other]).id for other in manifest.dependencies.get(key, ())
        )
        if stand_in := stand_ins.get(key):
            record = record.with_goal(fate=_barred(record, stand_in, before.get(record.id)))
            ordered.append(stand_in.with_links(dependencies=dependencies))
        ordered.append(record.with_links(dependencies=dependencies, predecessors=tuple(predecessors.get(key, ()))))
    rest = [record for record in leaving if record is not stand_ins.get(record.entry.key)]
    return ordered + sorted(rest, key=lambda record: (-record.goal.revision, record.goal.rank))


def _stands_in(old: Record, successor: Record | None) -> bool:
    if successor is None or not old.links.successor or old.gone or not isinstance(old.fate, Spared):
        return False
    return old.fate.until == "allowed" or not successor.maybe_owned


def _barred(successor: Record, stand_in: Record, before: Record | None) -> Barred:
    assert isinstance(stand_in.fate, Spared)
    if isinstance(successor.fate, Barred):
        return successor.fate
    if stand_in.fate.until == "allowed":
        return Barred(Blocked(_needs_replace(stand_in, successor.entry)))
    if before and isinstance(before.fate, Barred):
        return before.fate
    own = before and before.status
    return Barred(
        replace(own, passing=False)
        if isinstance(own, Failed)
        else own
        if isinstance(own, Blocked)
        else stand_in.fate.status
    )


def _needs_replace(old: Record, entry: Entry) -> str:
    before, after = {"kind": old.entry.kind, **old.entry.identity}, {"kind": entry.kind, **entry.identity}
    name = next((name for name in after if before.get(name) != after[name]), "name")
    where = "on the resource itself, since it was adopted" if isinstance(old.proven, Adopted) else "to let it"
    return (
        f"{name} changes from {before.get(name)} to {after.get(name)}, which deletes it and makes another. "
        f"Add `allow: [replace]` {where}, or use a new key to keep both."
    )


class _Run:
    """A record that has this run already, from a dispatch that was cut short, keeps the goal that it was given."""

    def __init__(
        self,
        stack: Stack,
        places: Places,
        existing: Mapping[str, Record],
        spared: Mapping[str, Spared],
        new_mark: Callable[[], str],
        now: float,
    ) -> None:
        self._stack = stack
        self._places = places
        self._existing = existing
        self._spared = spared
        self._new_mark = new_mark
        self._now = now
        self._power = power.PowerRules(stack)
        self.applied: set[str] = set()
        self.approved: set[str] = set()
        """The records to which the latest apply or teardown, or an approval, is new."""

    def stay(self, entry: Entry, rank: int) -> Record:
        stack = self._stack
        id, barred = self._places.of(entry)
        old = self._existing.get(id)
        if old is None or old.stack != stack.name or (old.phase == "released" and not old.busy):
            old = self._blank(id, entry, old)
        if old.goal.run == stack.run:
            return old
        applying = self._is_new(stack.consent.run, old)
        record = self._restarted(old, applying)
        record = replacement.edited(record, entry) if applying else replace(record, entry=entry)
        record = self._with_power_of_its_key(record.with_goal(revision=stack.revision.number, rank=rank), old)
        if entry.state == "absent" and not barred:
            return self._absent(record, old, applying)
        if self._is_new(stack.consent.recreate.get(entry.key, 0), old) and not barred:
            record = record.with_attempt(trigger="recreate", check=Unchecked(None), failure=None)
        return self._power.applied_to(record.with_goal(fate=barred or Keep()))

    def _absent(self, record: Record, old: Record, applying: bool) -> Record:
        """It is deleted once for each apply."""
        if not applying and (old.gone or not old.goal.run):
            gone = replace(record.with_goal(fate=Delete()), status=Gone("deleted"), due=None)
            return gone.with_attempt(down=True, actions=old.attempt.actions if self._continues(old) else ())
        fate = Delete() if applying else self._spared.get(old.id, old.fate)
        if not isinstance(fate, Spared):
            return record.with_goal(fate=fate)
        record = record.with_goal(fate=fate)
        return self._power.applied_to(record) if record.owned else record.with_power(goal=Unmanaged())

    def _with_power_of_its_key(self, record: Record, old: Record) -> Record:
        """A boundary or a command that has not been carried out passes to a new identity."""
        before = old if old.goal.run else self._places.by_key.get(record.entry.key)
        if before is not old:
            record = replace(
                record, power=power.inherited(before.power) if before else PowerState(boundary=self._stack.consent.at)
            )
        edited = record.entry.state != (before.entry.state if before else "present")
        return record.with_power(state_run=self._stack.consent.run) if edited else record

    def carry(self, old: Record) -> Record:
        """A member does nothing more until its selector has searched again."""
        if old.goal.run == self._stack.run:
            return old
        if old.gone:
            return old.with_goal(run=self._stack.run)
        record = power.deferred(self._restarted(old, applying=False))
        return record if old.write or record.goal.paused else replace(record, status=Ready(), due=None)

    def is_done_with(self, old: Record) -> bool:
        """What has gone stays in the report of the request that let it go, and of a teardown until that is done."""
        life, request = self._stack.life, old.goal.request
        of_teardown = isinstance(life, Teardown) and request is not None and request.at >= life.request.at
        return (
            old.gone and not old.busy and old.goal.run < self._stack.run and not (self._continues(old) or of_teardown)
        )

    def leave(self, old: Record, successor: Record | None, pruned: Fate | None) -> Record:
        if old.goal.run == self._stack.run:
            return old
        if old.gone:
            return old.with_goal(run=self._stack.run)
        applying = self._is_new(self._stack.consent.run, old)
        successor = successor if not pruned and _is_replaced(old, successor) else None
        record = self._restarted(old, applying).with_links(successor=successor and successor.id)
        if applying:
            fate = self._fate(old, successor, pruned)
        elif prune.is_held(old) and prune.is_approved(self._stack):
            fate = Discard()
            self.approved.add(old.id)
        else:
            fate = Release() if isinstance(old.fate, Keep | Barred) else self._spared.get(old.id, old.fate)
        record = record.with_goal(fate=fate)
        if not isinstance(fate, Spared):
            return record
        if successor:
            entry = replace(old.entry, state=successor.entry.state, schedule=successor.entry.schedule)
            record = replace(record, entry=entry).with_power(state_run=successor.power.state_run)
        return self._power.applied_to(
            record.with_attempt(trigger="input" if old.attempt.trigger == "input" else "power")
        )

    def _fate(self, old: Record, successor: Record | None, pruned: Fate | None) -> Fate:
        if self._stack.destroyed:
            # What had left the file before the destroy is no longer the stack's, even if its release is pending.
            ours = old.entry.rights.deletable and not isinstance(old.fate, Release)
            return Discard(teardown=True) if ours else Release()
        if successor is None:
            return pruned or Release()
        adopted, rights = isinstance(old.proven, Adopted), successor.entry.rights
        if "replace" not in (rights.allow_adopted if adopted else rights.allow) or isinstance(successor.fate, Barred):
            return _NOT_ALLOWED
        return Delete() if adopted else Discard()

    def unless_answered(self, record: Record) -> Record:
        """A run that only takes up what could not be deleted leaves the rest of its request's results as they are."""
        old = self._existing.get(record.id)
        if old is None or old.goal.run == self._stack.run or record.id in self.applied or not self._continues(old):
            return record
        answered = isinstance(old.status, Ready | Blocked | Failed) and old.fate == record.fate
        return replace(old, goal=record.goal) if answered else record

    def _continues(self, old: Record) -> bool:
        return old.goal.request == self._stack.request

    def _is_new(self, run: int, old: Record) -> bool:
        return run > (old.goal.run or self._stack.runs.dispatched)

    def _blank(self, id: str, entry: Entry, old: Record | None) -> Record:
        record = Record(id, self._stack.name, entry, Goal(self._new_mark()))
        return replace(record, seen=Seen(uid=old.seen.uid, memo=old.seen.memo), version=old.version) if old else record

    def _restarted(self, old: Record, applying: bool) -> Record:
        stack = self._stack
        record = restarted(old, stack.run, self._now, self._continues(old))
        record = record.with_goal(request=stack.request, paused=stack.paused)
        record = record.with_attempt(fresh=max(old.attempt.fresh, stack.asked))
        if applying:
            self.applied.add(old.id)
            record = record.with_attempt(trigger="apply", check=None, failure=None)
        return replace(record, status=Paused(), due=None) if stack.paused and not old.write else record


def restarted(old: Record, run: int, now: float, same_request: bool) -> Record:
    """A new attempt. A write in flight stays, to be settled first, and so does a request that is still open."""
    before, failure = old.attempt, old.attempt.failure
    attempt = Attempt(
        trigger=triggers.turned(old, follow=triggers.follows(old), drift=False).attempt.trigger,
        check=before.check,
        failure=failure if failure and not failure.retry else None,
        since=before.since if same_request and old.write else now,
        fresh=before.fresh,
        actions=before.actions if same_request or not old.settled else (),
    )
    goal = replace(old.goal, run=run, links=replace(old.links, predecessors=(), successor=None))
    seen, addresses = replace(old.seen, differences=(), in_transition=False), replace(old.addresses, withdrawing=())
    return replace(old, goal=goal, attempt=attempt, seen=seen, addresses=addresses, status=Queued(), due=now)


def _is_replaced(old: Record, successor: Record | None) -> bool:
    if successor is None or successor.entry.manage != "all" or isinstance(old.fate, Release):
        return False
    return old.maybe_owned and old.entry.rights.deletable and identity_id(old.entry) != identity_id(successor.entry)
