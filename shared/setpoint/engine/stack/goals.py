"""What a run asks of each resource record. Pure, so `plan` and the stack's step share it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from setpoint.engine.resource import claims, outcome, power, replacement
from setpoint.engine.stack import graph, ledger, permits, prune, succession
from setpoint.engine.stack.places import Places
from setpoint.model.manifest.entries import Entry, Manifest
from setpoint.model.state.attempt import Unchecked
from setpoint.model.state.goal import Barred, Delete, Discard, Fate, Goal, Keep, Release, Spared
from setpoint.model.state.power import PowerState, Unmanaged
from setpoint.model.state.records import Record
from setpoint.model.state.stacks import Stack, Teardown
from setpoint.model.state.status import Blocked, Failed, Gone, Paused, Ready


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
    hold = prune.hold(stack, doomed, own, ids, unconfirmed=any(map(run.is_unconfirmed, doomed)))
    pruned = {old.id: hold if hold and not prune.is_under_way(old) else Discard() for old in doomed}
    leaving = [run.leave(old, staying.get(old.entry.key), pruned.get(old.id)) for old in leavers]
    records = graph.linked(
        _in_order(manifest, succession.with_legacies(staying, dropped), leaving, existing) + members, existing
    )
    records = [run.unless_answered(record) for record in records]
    records = permits.with_checks(records, run.applied, f"{stack.name} {stack.consent.run}", stack.consent.reviewed)
    return Assignment(permits.with_checks(records, run.approved, f"{stack.name} {stack.consent.run} approved"), dropped)


def _in_order(
    manifest: Manifest, staying: dict[str, Record], leaving: list[Record], before: Mapping[str, Record]
) -> list[Record]:
    predecessors = defaultdict(list)
    for old in (old for old in leaving if old.links.successor):
        predecessors[old.entry.key].append(old.id)
    stand_ins = {old.entry.key: old for old in leaving if succession.stands_in(old, staying.get(old.entry.key))}
    ordered = []
    for key, record in staying.items():
        dependencies = tuple(
            (stand_ins.get(other) or staying[other]).id for other in manifest.dependencies.get(key, ())
        )
        if stand_in := stand_ins.get(key):
            record = record.with_goal(fate=succession.barred(record, stand_in, before.get(record.id)))
            ordered.append(stand_in.with_links(dependencies=dependencies))
        ordered.append(record.with_links(dependencies=dependencies, predecessors=tuple(predecessors.get(key, ()))))
    rest = [record for record in leaving if record is not stand_ins.get(record.entry.key)]
    return ordered + sorted(rest, key=lambda record: (-record.goal.revision, record.goal.rank))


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
        was_protected = old is not None and old.entry.rights.protect and old.phase != "deleted" and not barred
        if old is None or old.stack != stack.name or _is_over(old):
            old = self._blank(id, entry, old)
        if old.goal.run == stack.run:
            return old
        applying, from_a_file = self._is_new(stack.consent.run, old), self._is_new(stack.consent.applied, old)
        entry = entry.with_protection(True) if was_protected and not from_a_file else entry
        record = self._restarted(old, applying, from_a_file)
        record = replacement.edited(record, entry) if applying else replace(record, entry=entry)
        record = self._with_what_its_key_had(record.with_goal(revision=stack.revision.number, rank=rank), old)
        if entry.state == "absent" and not barred:
            return self._absent(record, old, applying)
        recreate = stack.consent.recreate
        if self._is_new(recreate.get(entry.key) or recreate.get(entry.whole_group, 0), old) and not barred:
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

    def _with_what_its_key_had(self, record: Record, old: Record) -> Record:
        """A boundary or a command that has not been carried out passes to a new identity."""
        before = old if old.goal.run else self._places.by_key.get(record.entry.key)
        if before is not old:
            record = replace(
                record, power=power.inherited(before.power) if before else PowerState(boundary=self._stack.consent.at)
            )
            record = succession.taking_over(record, before) if before else record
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
        successor = successor if not pruned and succession.is_replaced(old, successor) else None
        record = self._restarted(old, applying).with_links(successor=successor and successor.id)
        if successor and self._is_new(self._stack.consent.applied, old):
            # The file says whether the key is protected, whichever identity the key has.
            record = replace(record, entry=old.entry.with_protection(successor.entry.rights.protect))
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
            entry = replace(record.entry, state=successor.entry.state, schedule=successor.entry.schedule)
            record = replace(record, entry=entry).with_power(state_run=successor.power.state_run)
        return self._power.applied_to(
            record.with_attempt(trigger="input" if old.attempt.trigger == "input" else "power")
        )

    def _fate(self, old: Record, successor: Record | None, pruned: Fate | None) -> Fate:
        if self._stack.destroyed:
            # What had left the file before the destroy is no longer the stack's, even if its release is pending.
            if isinstance(old.fate, Release):
                return Release("left in place: it had left the manifest")
            if old.entry.rights.deletable:
                return Discard(teardown=True)
            verbs = "observes" if old.entry.manage == "observe" else "starts and stops"
            return Release(f"left in place: the stack only {verbs} it")
        return succession.fate(old, successor) if successor else pruned or Release()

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

    def is_unconfirmed(self, old: Record, declared: bool = False) -> bool:
        """Whether the record still rests on a restored state alone. `declared`: a new apply's file has it."""
        doubt = self._stack.consent.doubt
        if doubt is None or declared or self._is_new(doubt.approved, old):
            return False
        # A resource that returns after its release has a new record, but its claim may come from the restored state.
        returns = not old.goal.run and claims.is_pending(old) and not doubt.approved
        return old.goal.unconfirmed or returns or self._is_new(doubt.run, old)

    def _blank(self, id: str, entry: Entry, old: Record | None) -> Record:
        record = Record(id, self._stack.name, entry, Goal(self._new_mark()))
        return claims.taken_over(record, old) if old else record

    def _restarted(self, old: Record, applying: bool, declared: bool = False) -> Record:
        stack = self._stack
        record = outcome.restarted(ledger.without_entered(old, stack), stack.run, self._now, self._continues(old))
        team, notifies = stack.origin.team, stack.origin.notify is not None
        record = record.with_goal(
            request=stack.request,
            paused=stack.paused,
            team=team,
            notifies=notifies,
            unconfirmed=self.is_unconfirmed(old, declared),
        )
        record = record.with_attempt(fresh=max(old.attempt.fresh, stack.asked))
        if applying:
            self.applied.add(old.id)
            # A `recreate` that is still open goes on, and is in the plan of this apply.
            is_open = not old.settled or isinstance(old.status, Paused)
            recreating = (
                old.attempt.trigger == "recreate"
                and is_open
                and (old.permits or isinstance(old.attempt.check, Unchecked))
            )
            trigger = "recreate" if recreating else "reclaim" if stack.consent.reclaim else "apply"
            record = record.with_attempt(trigger=trigger, check=None, failure=None)
        return replace(record, status=Paused(), due=None) if stack.paused and not old.write else record


def _is_over(old: Record) -> bool:
    """If the file declares it again, it starts afresh."""
    torn_down = old.gone and isinstance(old.fate, Discard) and old.fate.teardown
    return (old.phase == "released" or torn_down) and not old.busy
