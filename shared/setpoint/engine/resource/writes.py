"""How a record moves on after each thing that can happen in a step. Pure."""

from setpoint.engine import timing
from setpoint.engine.resource import ownership
from setpoint.engine.resource.decide import Act, Decision, Rest
from setpoint.engine.resource.order import Hold
from setpoint.engine.resource.situation import Situation
from setpoint.model.errors import CloudError, Fault, OperationFailed
from setpoint.model.kind import Change, Observed
from setpoint.model.state.records import Difference, Failure, Happening, Intent, Record
from setpoint.model.values import replace

_MAX_DIFFERENCES = 100
_HISTORY = 20


def begun(record: Record, now: float) -> Record:
    failure = record.failure
    if failure and (failure.verb is None or timing.is_due(failure.retry_at, now)):
        record = replace(record, failure=None, since=now)
    return replace(record, since=now) if record.phase == "waiting" and not record.intent else record


def differences(changes: tuple[Change, ...]) -> tuple[Difference, ...]:
    return tuple(Difference(change.field, change.old, change.new) for change in changes[:_MAX_DIFFERENCES])


def working(record: Record, reason: str | None, due: float) -> Record:
    return replace(record, phase="working", reason=reason, cause=None, waiting_for=None, downward=False, due=due)


def waited(record: Record, reason: str, now: float, due: float | None = None) -> Record:
    """Looks again later. Past the timeout it has failed, but goes on looking."""
    elapsed, entry = now - record.since, record.entry
    due = due or now + (entry.delay or timing.poll_interval(elapsed))
    if elapsed < entry.timeout:
        return working(record, reason, min(due, max(record.since + entry.timeout, now + 1)))
    reason = f"not done after {entry.timeout:g} s: {reason}. The operation is not forgotten; `timeout` sets the limit."
    return replace(working(record, reason, due), phase="failed")


def deferred(record: Record, until: float, reason: str | None) -> Record:
    return replace(record, due=until, reason=reason or record.reason, waiting_for=None)


def held(record: Record, hold: Hold, now: float) -> Record:
    return replace(
        record,
        phase="waiting",
        reason=hold.reason,
        cause=hold.cause,
        waiting_for=hold.blocker.id,
        downward=hold.downward,
        due=now + timing.WAITER_BACKSTOP,
    )


def at_rest(record: Record, rest: Rest) -> Record:
    if rest.phase == "ready" and record.reprieved:
        rest = Rest("blocked", record.refusal)
    record = replace(
        record,
        phase=rest.phase,
        reason=rest.reason,
        differences=differences(rest.changes),
        cause=None,
        waiting_for=None,
        downward=False,
        recalled=(),
        due=record.failure.retry_at if record.failure and rest.phase == "failed" else None,
    )
    if rest.phase in ("blocked", "failed", "paused"):
        return replace(record, editing=record.editing and (rest.phase == "paused" or record.due is not None))
    writes = record.writes if record.drifting else {}
    record = replace(record, failure=None, tries=0, writes=writes, editing=False, following=False)
    if rest.phase == "deleted":
        # `restore` stays, for a successor to take over.
        gone = replace(record, tenure=None, born=None, marks=(), applied={}, memo={}, uid=None)
        return replace(gone, down=True, outputs={}, ephemeral=(), restore=record.restore if record.superseded else None)
    return replace(record, down=record.down or rest.phase == "released", restore=None)


def converged(situation: Situation) -> Record:
    """What is learnt from finding the resource as the file declares it."""
    record = situation.record
    if record.entry.manage != "all":
        return record
    situation = replace(situation, record=ownership.adopted(situation))
    applied = situation.kind.remember(situation.spec, record.applied, "ready")
    return replace(situation.record, marks=ownership.marks_when_ready(situation), applied=applied, recall=())


def looked(situation: Situation, decision: Decision | None, power: bool, now: float) -> Record:
    """What an observation settles, whatever comes of the decision."""
    observed = situation.observed
    record = replace(situation.record, in_transition=bool(observed and observed.busy))
    doubted = record.intent
    if doubted and not (isinstance(decision, Act) and decision.actions[0].summary == doubted.summary):
        # The write with the lost reply is no longer called for, which is the sign that it got through.
        record = written(record, doubted, now) if observed or doubted.verb != "create" else replace(record, intent=None)
    if not power or record.fate != "keep":
        return record
    at_power = situation.at_power()
    rested = at_power and isinstance(decision, Rest) and observed is not None
    usable = record.tenure is not None or record.entry.manage != "all"
    if observed and not observed.busy:
        record = _power_seen(situation, record, observed, at_power)
    return replace(
        record,
        down=record.down or (situation.record.sinking and at_power),
        serving=at_power and usable and observed is not None and not observed.broken,
        restore=None if rested else record.restore,
        moving=record.moving and not rested,
    )


def _power_seen(situation: Situation, record: Record, observed: Observed, at_power: bool) -> Record:
    running = observed.power == "on" or (observed.interrupted and record.aim == "on")
    if record.rule == "override":
        record = replace(record, pending=record.pending or record.restore or ("on" if running else "off"))
    # A match that runs only because of an override has not been woken, and is not put to sleep.
    if record.parent and running and (record.scheduled or not record.pending):
        record = replace(record, slept=(record.pending or record.power) == "off")
    # A one-off may be over before the restart is, which must not then undo it.
    record = replace(record, restore=record.restore and situation.want)
    if not at_power:
        return record
    if situation.want:
        record = replace(record, memo=situation.kind.reached(record.memo, situation.want))
    return carried_out(replace(record, aim=situation.want or ("on" if running else observed.power)))


def carried_out(record: Record) -> Record:
    """A one-off is over once it has been reached, and people may then do as they like."""
    if record.rule in ("schedule", "return"):
        # An override that is over no longer outranks anything.
        at = record.ordered_at if record.rule == "schedule" else 0
        record = replace(record, power=None, rule=None, pending=None, scheduled=False, ordered_at=at)
    # A match has no rule until its selector has searched again, and an override may still be in force.
    return record if record.rule in ("override", None) else replace(record, pending=None)


def intending(situation: Situation, act: Act, intent: Intent) -> Record:
    """Everything that must be known afterwards, however the write ends."""
    record, action = situation.record, act.actions[0]
    if action.verb == "create":
        applied = situation.kind.remember(situation.spec, {}, "create")
        record = replace(record, born=action.mark, applied=applied, memo={}, uid=None)
    elif action.verb == "update":
        record = replace(record, applied=situation.kind.remember(situation.spec, record.applied, "update"))
    # Taking one address out of someone else's data does not make the rest the stack's.
    if action.mark and action.mark not in record.marks and (action.verb != "withdraw" or situation.subject.ours):
        record = replace(record, marks=(*record.marks[-8:], action.mark))
    return replace(
        working(record, action.summary, intent.at),
        intent=intent,
        memo=record.memo if action.memo is None else action.memo,
        restore=record.restore or act.restore,
        carried=record.carried if act.carried is None else act.carried,
        moving=record.moving or act.restore is not None,
        differences=differences(act.changes),
        serving=False,
        in_transition=False,
        following=record.following or action.verb == "withdraw",
    )


def sent(record: Record, intent: Intent, outcome: str | CloudError | None, now: float, jitter: float) -> Record:
    """`outcome` is the operation, the error, or `None` if the write is complete."""
    if outcome is None:
        return written(record, intent, now)
    if isinstance(outcome, str):
        record = replace(record, intent=replace(intent, owner=None, operation=outcome), since=now, tries=0)
        return waited(record, intent.summary, now)
    if isinstance(outcome, OperationFailed):
        return refused(record, intent, outcome, now, jitter)
    if outcome.fault is Fault.TRANSIENT or (intent.resent and outcome.fault in (Fault.THROTTLED, Fault.BUSY)):
        return faulted(replace(record, intent=replace(intent, owner=None, at=now)), outcome, now, jitter)
    # A create that was turned away made nothing, so a twin that appears later is someone else's.
    return refused(record if intent.resent else replace(record, born=None), intent, outcome, now, jitter)


def written(record: Record, intent: Intent, now: float) -> Record:
    return replace(
        working(_counted(noted(record, intent.summary, now, intent), intent), intent.summary, now),
        intent=None,
        actions=record.actions if record.actions[-1:] == (intent.verb,) else (*record.actions[-20:], intent.verb),
        deleted=intent.verb == "delete" or (record.deleted and intent.verb != "create"),
        tries=0,
        since=now,
        fresh=now,
    )


def refused(record: Record, intent: Intent, error: CloudError, now: float, jitter: float) -> Record:
    """After a write that is known to be over, and to have failed."""
    record = replace(record, intent=None, fresh=record.fresh if error.fault is Fault.THROTTLED else now)
    if error.fault is Fault.STALE:
        return faulted(_counted(record, intent), error, now, jitter)
    if error.fault in (Fault.PERMANENT, Fault.STOCKOUT):
        again = now + timing.retry_interval(now - record.since, jitter)
        # A repair may have come before that of something it needs, and nobody is waiting to apply again.
        unasked = error.fault is Fault.STOCKOUT or record.drifting
        failure = Failure(f"{intent.summary}: {error}", intent.verb, again if unasked else None)
        record = noted(record, failure.reason, now, intent, ok=False)
        # One more look: there may be power to restore, or a half-made resource to own.
        return working(replace(record, failure=failure), intent.summary, now)
    return faulted(record, error, now, jitter)


def faulted(record: Record, error: CloudError, now: float, jitter: float) -> Record:
    """After an error that leaves open what state the resource is in."""
    if error.fault is Fault.THROTTLED:
        return waited(record, f"throttled: {error}", now, now + 1)  # The scope as a whole backs off.
    record = replace(record, tries=record.tries + 1)
    if error.fault in (Fault.PERMANENT, Fault.STOCKOUT):
        failure = record.failure or Failure(str(error))
        return at_rest(replace(record, failure=failure), Rest("failed", failure.reason))
    if error.fault is Fault.TRANSIENT and record.tries >= timing.MAX_TRIES:
        again = now + timing.retry_interval(now - record.since, jitter)
        return replace(working(record, f"{error} ({record.tries} tries so far)", again), phase="failed")
    return waited(record, str(error), now, now + timing.backoff(record.tries, jitter))


def _counted(record: Record, intent: Intent) -> Record:
    return replace(record, writes=record.writes | {intent.summary: record.writes.get(intent.summary, 0) + 1})


def why(record: Record) -> str:
    return "drift" if record.drifting else str(record.request or "")[:300]


def noted(record: Record, what: str, now: float, intent: Intent | None = None, ok: bool = True) -> Record:
    began, verb = (intent.at, intent.verb) if intent else (now, None)
    happening = Happening(began, now, what[:300], intent.why if intent else why(record), verb, ok)
    return replace(record, history=(*record.history, happening)[-_HISTORY:])
