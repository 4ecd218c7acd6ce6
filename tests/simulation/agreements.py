"""What people have asked of each stack and what they were shown, going by the requests, their plans and their answers.

This is the bookkeeping of the witness in `promises.py`. It follows the docs, and never reads Setpoint's records.
"""

from collections import defaultdict
from copy import copy
from dataclasses import dataclass
from datetime import datetime

from tests.simulation.shared_files import CATALOGUE, LIFETIMES, wanted_keys
from tests.simulation.witness import require

_NO_FILE = {"resources": {}}


@dataclass(eq=False)
class Request:
    body: dict
    stack: str
    """The stack whose resources the request may write to. For a `move`, this is the receiving stack."""
    rows: tuple = ()
    later: tuple = ()
    """`rows` and `later` are those of the plan that was made right before the request was sent."""
    reviewed: tuple | None = None
    """The rows of the plan that the request is bound to. A rollback without a yes is bound to an empty plan."""
    manifest: dict | None = None
    stale: bool = False
    """The stack has had another revision since the plan that the request is bound to."""
    overtaken: bool = False
    """The cloud or a stack changed while the request was open, so its plan may be out of date."""
    accepted: bool = False
    awaited: frozenset = frozenset()
    """The stacks that have yet to answer. The receiving stack of a `move` answers only if it declares the resource."""
    revision: int | None = None

    @property
    def action(self):
        return self.body["action"]

    @property
    def answered(self):
        return not self.awaited


@dataclass
class Agreed:
    """One stack. Every field is replaced and never changed in place, so a shallow copy serves as a backup."""

    applies: tuple = ()
    """The applies and rollbacks that the stack has accepted."""
    paused: bool = False
    teardown: frozenset | None = None
    """During a destroy or an expiry, the keys that a plan has listed for it."""
    lifetime: str | None = None
    deadline: float | None = None
    expiry_suspended: bool = False
    expiring: frozenset = frozenset()
    scheduled: frozenset = frozenset()
    """`expiring` and `scheduled` are the keys that the plans have listed under those later effects."""
    command: str | None = None
    """The latest `start` or `stop`."""
    protected: frozenset = frozenset()
    unconfirmed: frozenset = frozenset()
    declared: frozenset = frozenset()
    """The keys that the stack declared when the stacks were last at rest, and has declared ever since."""
    held: frozenset = frozenset()
    """The keys that the stack has reported as its own."""
    failing: bool = False
    """The stack's latest answer reported a failure, so Setpoint may try a write again."""
    requests: tuple = ()
    """The requests that may still cause a write."""

    @property
    def file(self):
        return self.applies[-1].manifest if self.applies else _NO_FILE

    @property
    def observed(self):
        return {key for key, body in self.file["resources"].items() if body.get("manage") == "observe"}

    @property
    def revisions(self):
        return {each.revision: each.manifest for each in self.applies if each.revision}


class Agreements:
    def __init__(self, clock, events):
        self.now, self._events, self._read = clock, events, 0
        self.stacks = defaultdict(Agreed)
        self.requests = {}

    def sent(self, request):
        self.catch_up()
        if not self.all_answered():
            request.overtaken = True
            self.disturb()
        self.requests[request.body["request_id"]] = request
        stack = self.stacks[request.stack]
        request.awaited = frozenset({request.body.get("stack", request.stack)})
        if request.manifest or request.action == "destroy":
            stack.declared &= wanted_keys(request.manifest or _NO_FILE)
        if request.action == "move":
            # A move hands the resource over before either stack accepts the request.
            self.stacks[request.body["stack"]].held -= {request.body["key"]}
            stack.requests += (request,)
            request.awaited |= {request.stack} if request.body["key"] in stack.file["resources"] else set()

    def acknowledged(self, request):
        """A function acknowledges a message only after it has stored the request or reported its rejection."""
        self.catch_up()
        if not request.answered:
            self._accept(request, self.now())

    def disturb(self):
        for request in self.requests.values():
            request.overtaken |= not request.answered

    def all_answered(self):
        self.catch_up()
        return all(request.answered for request in self.requests.values())

    def rested(self):
        """Ends the requests that are over. A pause keeps permits, and a write that failed may be tried again."""
        for stack in self.stacks.values():
            if stack.paused:
                stack.requests = tuple(each for each in stack.requests if each.action in ("recreate", "approve"))
            else:
                stack.requests = tuple(map(_without_permits, stack.requests[-1:])) if stack.failing else ()
            stack.declared = frozenset(wanted_keys(stack.file) if stack.teardown is None else ())

    def backup(self):
        self.catch_up()
        return {name: copy(stack) for name, stack in self.stacks.items()}

    def restore(self, backup, names, lost):
        """`names` are the stacks that the restore has reported. `lost`: it went into a new, empty state."""
        if lost:
            self.stacks.clear()
        for name in names:
            present, stack = self.stacks[name], copy(backup[name])
            if not lost:
                # The state keeps what it has learnt of each resource since the backup.
                stack.protected &= present.protected
                stack.declared &= present.declared
            stack.paused = stack.expiry_suspended = True
            stack.unconfirmed, stack.held, stack.requests = frozenset(CATALOGUE), frozenset(), ()
            self.stacks[name] = stack

    def catch_up(self):
        while self._read < len(self._events):
            event = self._events[self._read]
            self._read += 1
            request, kind = self.requests.get(event["request_id"]), event["type"]
            if kind == "accepted" and request:
                self._accept(request, datetime.fromisoformat(event["time"]).timestamp())
                request.revision = request.revision or event["revision"]
            elif kind == "expired":
                self._expire(event["stack"])
            elif kind == "failed":
                stack = self.stacks[event["stack"]]
                stack.failing |= _may_be_retried(event, stack.observed)
            elif kind == "settled":
                self._settle(self.stacks[event["stack"]], event["resources"])
            if request and kind in ("rejected", "settled"):
                request.awaited -= request.awaited if kind == "rejected" else {event["stack"]}

    def _accept(self, request, now):
        if request.accepted:
            return
        require(not request.stale, f"stale plan: {request.stack} accepted an apply of a plan for an older revision")
        request.accepted = True
        stack, action = self.stacks[request.stack], request.action
        stack.requests += (request,)
        if request.manifest:
            self._revise(stack, request, now)
        elif action == "destroy":
            stack.teardown = frozenset(row.key for row in request.rows if row.phase != "released")
            stack.lifetime = stack.deadline = None
        elif action in ("pause", "resume"):
            stack.paused = action == "pause"
        elif action == "approve":
            stack.unconfirmed = frozenset()
        elif action == "extend" and stack.deadline:
            stack.deadline, stack.expiry_suspended = max(stack.deadline, now) + LIFETIMES[request.body["for"]], False
        elif action in ("start", "stop"):
            stack.command = action
        self._note_later_effects(stack, request)

    def _revise(self, stack, request, now):
        resources, lifetime = request.manifest["resources"], request.manifest.get("expires_after")
        if request.action == "apply":
            stack.protected -= resources.keys()
            stack.unconfirmed -= resources.keys()
        stack.protected = frozenset(stack.protected | {key for key, body in resources.items() if body.get("protect")})
        before = None if stack.expiry_suspended else stack.deadline
        if lifetime != stack.lifetime or (before and before <= now):
            stack.lifetime, stack.deadline = lifetime, lifetime and now + LIFETIMES[lifetime]
            stack.expiry_suspended = False
            if request.action == "rollback" and not request.body.get("yes") and stack.deadline:
                require(before and before <= stack.deadline + 1, "no yes: a rollback brought an expiry forward")
        if stack.teardown is not None:
            stack.requests += (_ended_teardown(request.stack, stack.teardown),)
        stack.applies, stack.teardown = (*stack.applies, request), None

    def _note_later_effects(self, stack, request):
        """A plan has all of a stack's later effects. A teardown's has none, but what it leaves keeps its schedule."""
        listed = {"expiry": set(), "schedule": set()}
        for effect in request.later:
            if effect.topic in listed and not effect.summary.startswith("No longer"):
                listed[effect.topic].update(effect.keys)
        if request.overtaken or stack.teardown is not None:
            listed = {"expiry": listed["expiry"] | stack.expiring, "schedule": listed["schedule"] | stack.scheduled}
        stack.expiring, stack.scheduled = frozenset(listed["expiry"]), frozenset(listed["schedule"])

    def _expire(self, name):
        stack = self.stacks[name]
        if stack.teardown is None:
            require(not stack.expiry_suspended, f"unconfirmed: {name} expired by the word of a restored state")
            require(stack.deadline and stack.deadline <= self.now() + 1, f"too early: {name} expired before its time")
            self.disturb()
            stack.teardown, stack.declared = stack.expiring, frozenset()
            stack.lifetime = stack.deadline = None

    def _settle(self, stack, rows):
        """A row that is blocked or has failed does not tell whose the resource is."""
        observed = stack.observed
        stack.failing = any(row["phase"] == "failed" and _may_be_retried(row, observed) for row in rows)
        ready = {row["key"] for row in rows if row["phase"] == "ready"} - observed
        kept = {row["key"] for row in rows if row["phase"] not in ("released", "deleted")} - observed
        for other in self.stacks.values():
            other.held -= ready
        stack.held = frozenset(stack.held & kept | ready)


def _may_be_retried(failure, observed):
    """That an observed resource is missing leads to no write."""
    return failure["key"] not in observed or "never creates" not in failure["reason"]


def _without_permits(request):
    retry = copy(request)
    retry.reviewed, retry.body = (), {"action": "retry"}
    return retry


def _ended_teardown(stack, keys):
    """A deletion that a teardown has begun cannot be called back by the apply that ends the teardown."""
    return Request({"action": "ended teardown", "keys": keys}, stack)
