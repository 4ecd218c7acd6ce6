"""The contract between the engine and a kind of resource.

A `Kind` is pure: it reads specs, interprets what the cloud returned and proposes actions. Its `Api` does the
calls. Ownership, adoption, permission to restart or replace, order, retries and timeouts are the engine's.
"""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from setpoint.model.errors import Refusal
from setpoint.model.machines import Machines as Machines
from setpoint.model.options.shapes import Option, options_of
from setpoint.model.options.values import Options

Json = dict[str, Any]
Power = Literal["on", "off"]
Verb = Literal["create", "update", "start", "stop", "delete", "withdraw"]
Allowance = Literal["restart", "replace"]

MARK_LABEL = "setpoint-id"
DEFAULT_ACCOUNT = "default"
SECRET_FIELDS = "secret_fields"
"""The one key of a memo that is the engine's: the fields, as in `Change`, to which the file has given a `secret()`."""
CALL_TIMEOUT = 30.0
"""Seconds that an `Api` gives one call. The lease on a write outlasts the few calls that `send` makes."""


@dataclass(frozen=True)
class Location:
    """Where a resource is. With the kind's name, this is its cloud identity."""

    scope: str
    """What one listing covers, such as `project/zone`."""
    name: str


Place = tuple[str, Location]
"""A cloud identity: the name of a kind, and a location."""


@dataclass(frozen=True)
class Observed:
    """A resource as it is now."""

    raw: Json
    """What the `Api` read. It is never stored or shown."""
    outputs: Json
    """Stored and shown, so secrets are masked."""
    uid: str | None = None
    """Tells this resource from a later namesake."""
    mark: str | None = None
    """Proof of authorship: the `setpoint-id` label, or a digest of the data where there are no labels."""
    power: Power | None = None
    busy: str | None = None
    """The transition that it is in. Nothing is sent until it ends."""
    starting: str | None = None
    """It is on, but not yet up. That counts as `busy` only while it is asked to be on, so a stop never waits for it."""
    broken: str | None = None
    """Why the cloud considers it failed."""
    interrupted: bool = False
    """It is off because the cloud took its capacity away, not because anyone stopped it."""
    ephemeral: tuple[str, ...] = ()
    """Outputs that hold an address which the cloud may later hand to a stranger."""
    started: float | None = None
    """When it was last started, if the cloud says."""
    gives_access: bool = True
    """False if the addresses in its `Kind.trusts` options are refused access, as by a firewall rule that denies."""
    part_of: tuple[Place, ...] = ()
    """The resources whose deletion deletes this resource too, but which cannot name it, such as a VM's group."""


@dataclass(frozen=True)
class Action:
    """One cloud write."""

    verb: Verb
    summary: str
    """Shown to people, and how a write that keeps coming back is recognised. No secrets."""
    call: str = ""
    args: Json = field(default_factory=dict)
    """`call` and `args` are for the kind's own `Api`. They are never stored or shown."""
    mark: str | None = None
    """The `Observed.mark` that the write leaves, if it sets one."""
    memo: Json | None = None
    """Replaces the record's memo, which is saved before the write."""
    drops: tuple[str, ...] = ()
    """Outputs whose present value does not survive the write."""
    loses: tuple[str, ...] = ()
    """What is lost for good, in words for the plan: `the boot disk web`."""
    takes: tuple[Place, ...] = ()
    """The other resources that the write deletes, such as a VM's disks. See `Subject.declared`."""
    rehearse_first: bool = False
    """`Api.rehearse` is asked right before the write. Without this, it is asked only before a disruptive write."""
    promised: tuple[tuple[str, Location], ...] = ()
    """For a rehearsal, set by the engine: what it `needs` that the same apply makes or changes first."""


@dataclass(frozen=True)
class Change:
    """One declared setting that differs, and what changing it takes."""

    field: str
    """The option as the user spells it, with dots for what is inside: `labels.team`."""
    old: Any
    new: Any
    """Both are shown, so secrets are masked. `None` means not set."""
    action: Action | None = None
    """The next write towards it; several changes may share one. `None` for `recreate` and `never`."""
    how: Literal["live", "stopped", "recreate", "never"] = "live"
    """For `stopped` the engine stops the resource first and restores its power afterwards."""
    needs: Allowance | None = None
    """What a `live` change must be allowed. `stopped` implies `restart`, and `recreate` implies `replace`."""
    advice: str | None = None
    """For `never`: why, and what to do instead."""
    creates: bool = False
    """It adds a part that is billed, such as a pool. Only an apply makes one that the resource has never had."""
    unmasked: tuple[str | None, str | None] | None = dataclasses.field(default=None, repr=False, compare=False)
    """The old and the new text, where those are masked. Never stored, and shown only by `plan --show-values`."""


@dataclass(frozen=True)
class Handover:
    """What a resource passes on to its replacement, or to the resource that is made after someone has deleted it."""

    carried: Json = field(default_factory=dict)
    """Settings that the file does not declare. They are stored, and `create` gets them as `Subject.carried`."""
    lost: tuple[str, ...] = ()
    """Those that cannot be carried over, in words for the plan."""
    coexists: bool = True
    """Whether a successor with another identity can be made while this one is still there."""


@dataclass(frozen=True)
class Probe:
    """How to tell whether a resource that runs has finished booting."""

    boot: str
    """Differs for each boot, and for each question."""
    args: Json
    """For the kind's own `Api`."""
    interval: float = 0.0
    """The least time between two probes."""


@dataclass(frozen=True)
class Readiness:
    state: Literal["booting", "ready", "failed"]
    reason: str = ""
    memo: Json = field(default_factory=dict)
    """It is stored, and the next probe gets it, even for a later boot."""


@dataclass(frozen=True)
class Export:
    """An existing resource, as a manifest would declare it."""

    options: Json
    """No secret and no `setpoint-id`. Text is as it is in the cloud, unescaped."""
    notes: Sequence[str] = ()
    """What was left out, for comments."""
    key: str | None = None
    """What to make its key from, where the name will not do."""


@dataclass(frozen=True)
class Part:
    """One of `Kind.parts` that some stack declares."""

    kind: str
    name: str
    declared_as: str
    """`STACK.KEY`, for messages."""
    wants: Power | None = None
    """The power that its own stack brings it to."""
    asleep: bool = False
    """Nothing holds it, but the last boundary of its schedule was a stop."""


@dataclass(frozen=True)
class Need:
    """What the resources of one kind in one project will ever need of the cloud."""

    kind: str
    project: str | None
    location: Location
    """Of one of them, to try a read on."""
    permissions: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    linked: tuple[str, ...] = ()
    """Other projects that they name."""


@dataclass(frozen=True)
class Finding:
    ok: bool
    text: str
    fix: str | None = None
    """A command."""
    checked: bool = True


SpecT = TypeVar("SpecT", bound=Options)


@dataclass(frozen=True)
class Subject(Generic[SpecT]):
    """What the engine knows of a resource apart from its observation."""

    spec: SpecT
    stack: str
    mark: str
    """The saved random value that a create carries as `setpoint-id`."""
    remembered: Json
    """What `Kind.remember` kept of earlier specs."""
    memo: Json
    """What earlier actions saved. It stays with the cloud identity when the resource leaves its stack."""
    adopt: bool
    owned: bool
    """Whether the stack has created or adopted it."""
    ours: bool
    """Whether its mark is one that the stack wrote or adopted."""
    successor: SpecT | None = None
    """For a deletion that makes way: the spec of what is created next."""
    carried: Json = field(default_factory=dict)
    """For a creation: `Handover.carried` of the resource that was there before. What the spec declares wins over it."""
    later: tuple[str, ...] = ()
    """In a plan or a check: the options that the spec lacks, since they refer to outputs that are not known yet."""
    parts: tuple[Part, ...] = ()
    """For a start: those of `Kind.parts` that are declared."""
    declared: tuple[tuple[str, Location], ...] = ()
    """Those of `Kind.needs` that its own stack declares, and those of `Action.takes` that any stack declares.

    A deletion keeps these where the cloud lets it. If it still takes one, the engine blocks the deletion.
    """
    earlier_stacks: tuple[str, ...] = ()
    """The stacks from which the resource has been moved. What they made along with it is now this stack's."""

    @property
    def stacks(self) -> tuple[str, ...]:
        return self.stack, *self.earlier_stacks


class Kind(ABC, Generic[SpecT]):
    """The pure half of a kind. Methods that return actions may raise `Refusal`.

    Only the first action of a list is sent; the engine then observes and asks again. The rest is for `plan`.
    Any option outside `identity` may be missing from a spec, because it refers to an output not yet known.
    """

    name: ClassVar[str]
    family: ClassVar[str]
    permissions: ClassVar[tuple[str, ...]] = ()
    """The IAM permissions that its calls need. Its family's role in infra/ is made of these."""
    spec: type[SpecT]
    identity: ClassVar[tuple[str, ...]]
    """The options that `locate` reads."""
    switches: ClassVar[tuple[str, ...]] = ()
    """Options that say how to start or stop it. They are no settings, so they do not make it `manage: all`."""
    live: ClassVar[tuple[str, ...]] = ()
    """Options whose changes never take a restart or a replacement."""
    masked: ClassVar[tuple[str, ...]] = ()
    """Mappings, at any depth of its options, whose values are never shown."""
    secret_maps: ClassVar[tuple[str, ...]] = ()
    """Top-level mappings, among the masked and live ones, whose values may hold a `secret()`. See `texts`."""
    text_maps: ClassVar[tuple[str, ...]] = ()
    """Mappings of free text, such as labels, that the spec's annotations do not show."""
    outputs: ClassVar[tuple[str, ...]]
    """The outputs that a reference may name. Masked ones are left out."""
    aliases: ClassVar[Mapping[str, str]] = {}
    """Other spellings of top-level options."""
    state_options: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    """Options that say what `state` says: for each of their values, the state that it means."""
    inherits: ClassVar[tuple[str, ...]] = ("project",)
    """Stack-level defaults that apply, before aliases."""
    plural: ClassVar[str | None] = None
    """The option that makes one resource per name."""
    timeout: ClassVar[float] = 15 * 60
    powered: ClassVar[bool] = False
    billed_asleep: ClassVar[str] = ""
    """For `powered` kinds, a few words for what goes on being billed: `disks and reserved addresses`."""
    power_only: ClassVar[bool] = False
    """It is never created, changed or deleted, so `manage` is `power` at most. See `PowerOnly`."""
    wakes_from_memo: ClassVar[bool] = False
    """A start needs the memo of the stop, even if a selector made that stop and someone else makes the start."""
    has_parts: ClassVar[bool] = False
    follows: ClassVar[bool] = False
    """Whether it publishes referenced addresses: it then drops list items with no value, and `withdraw`s."""
    scope_options: ClassVar[tuple[str, ...]]
    """The `setpoint list` options that make a scope, joined by slashes in this order."""
    columns: ClassVar[tuple[str, ...]]
    """The outputs that `setpoint list` prints."""
    highlights: ClassVar[tuple[str, ...]] = ()
    """The outputs that `status` prints."""
    free_text: ClassVar[tuple[str, ...]] = ()
    """Further options in which naming a project or an account gives no access to it, so any team may."""
    public_projects: ClassVar[tuple[str, ...]] = ()
    """Those that any team may link to."""
    account_wide: ClassVar[tuple[str, ...]] = ()
    """Options that name things outside any project, which a team may do only under its own prefix."""
    power_permissions: ClassVar[tuple[str, ...]] = ()
    """Those of `permissions` that a start and a stop need, besides reading."""
    referred_as: ClassVar[tuple[str, ...]] = ()
    """The options in which other kinds name one of these, for the references in an export."""
    trusts: ClassVar[tuple[str, ...]] = ()
    """Options and outputs that give access to an address, or send traffic to it.

    An address in one of these outputs is not given up by a deletion. Unless the kind `follows`, these options may not
    refer to an output that is `fleeting`.
    """

    @abstractmethod
    def locate(self, spec: SpecT) -> Location: ...

    @abstractmethod
    def observe(self, raw: Json, memo: Json) -> Observed: ...

    @abstractmethod
    def create(self, subject: Subject[SpecT]) -> list[Action]:
        """Empty if the spec amounts to nothing, as a record set with no value left does."""

    @abstractmethod
    def compare(self, subject: Subject[SpecT], observed: Observed) -> list[Change]:
        """Every declared setting that differs, in the order in which to change them. Power is not one."""

    @abstractmethod
    def delete(self, subject: Subject[SpecT], observed: Observed) -> list[Action]: ...

    @abstractmethod
    def export(self, observed: Observed) -> Export:
        """Raises `Refusal` for one that no manifest should declare. The caller knows the project, and adds it."""

    def options(self) -> dict[str, Option]:
        """For the schema and the reference. A kind adds what its spec's annotations do not show."""
        return options_of(self.spec)

    def texts(self, observed: Observed, option: str) -> Mapping[str, str]:
        """What the resource has for one of `secret_maps`, unmasked."""
        return {}

    def permissions_to(self, manage: str) -> list[str]:
        def is_needed(permission: str) -> bool:
            powers = manage == "power" and (self.power_only or permission in self.power_permissions)
            return manage == "all" or powers or re.search(r"\.(get|list)$", permission) is not None

        return [*filter(is_needed, self.permissions)]

    def runs_as(self, subject: Subject[SpecT], observed: Observed | None) -> str | None:
        """The service account that it has, or takes over from what it replaces, if the file names none."""
        return None

    def default_account(self, options: Mapping[str, Any]) -> list[str]:
        """The options that, by leaving an account out, would have it run as its project's default one."""
        return []

    def problems(self, options: Mapping[str, Any]) -> list[tuple[str, str]]:
        """Option and message, for rules about which options are given. A spec lacks those that hold references."""
        return []

    def power(self, subject: Subject[SpecT], observed: Observed, want: Power) -> list[Action]:
        """For `powered` kinds. Empty once it is there."""
        return []

    def lost_at_stop(self, options: Json, raw: Json | None) -> tuple[str, ...]:
        """What every stop loses for good, in words for the plan. The resource may be asleep now, or not exist yet."""
        return ()

    def machines(self, observed: Observed, memo: Json) -> tuple[Machines, ...]:
        """What is not billed while it sleeps, whether it is awake now or not. Its `parts` tell their own."""
        return ()

    def declared_machines(self, spec: SpecT) -> tuple[Machines, ...]:
        """The same from the file alone. Empty if that does not tell."""
        return ()

    def sleeps_singly(self, observed: Observed) -> bool:
        """For `powered` kinds. False for one that cannot be stopped, or whose power is another resource's business."""
        return True

    def probe(self, subject: Subject[SpecT], observed: Observed) -> Probe | None:
        """For one that is on. `None` if that is all that it takes to be ready."""
        return None

    def reached(self, memo: Json, power: Power) -> Json:
        """What to keep of the memo once it has been seen to reach that power."""
        return memo

    def recognise(self, raw: Json, memo: Json, mark: str, sent: Sequence[float], operation: str | None) -> Json:
        """For a kind with no place for a mark: a memo from which `observe` gives `mark`, if a create made this one.

        `sent` has the time of each try, and `operation` is what `Api.send` returned, unless the reply was lost.
        """
        return memo

    def hand_over(self, subject: Subject[SpecT], observed: Observed) -> Handover:
        """The settings that the next resource inherits from this one. May raise `Refusal`.

        Before a replacement, `subject.successor` is the new spec, with the same identity or another.

        The engine also asks each time that it sees the resource, in case someone deletes it. Then there is no
        successor, and the spec holds only the identity. That `carried` stays in the state, so it must hold no secret.
        The file may change before it is used, so `create` has to drop whatever no longer fits the spec.
        """
        return Handover()

    def withdraw(self, observed: Observed, addresses: Sequence[str]) -> list[Action]:
        """For kinds that follow: takes out the values that hold these addresses, and touches nothing else."""
        return []

    def remember(self, spec: SpecT, remembered: Json, moment: Literal["create", "update", "ready"]) -> Json:
        """What to keep of a spec, before a write and once it is reached, to see later what the file dropped."""
        return remembered

    def parents(self, spec: SpecT) -> list[tuple[str, Location]]:
        """Kind and location of what it lives in. If the file declares that too, it is a dependency."""
        return []

    def needs(self, spec: SpecT) -> list[tuple[str, Location]]:
        """Kind and location of what it is attached to, such as a network or a disk. These too become dependencies."""
        return []

    def parts(self, raw: Json) -> list[tuple[str, Location]]:
        """With `has_parts`: kind and location of what it starts and stops along with itself."""
        return []

    def comes_after(self) -> tuple[str, ...]:
        """Kinds that it needs beside it. One of those that the file declares in the same parent is a dependency."""
        return ()

    def uses(self, spec: SpecT) -> list[tuple[str, str, bool]]:
        """Option, description and exclusiveness of things that it takes up, such as a writable disk."""
        return []

    def makes(self, spec: SpecT, options: Mapping[str, Any]) -> list[tuple[str, Location]]:
        """Kind and location of what its creation makes besides itself, which the file must not declare as well."""
        return []

    def fleeting(self, options: Mapping[str, Any]) -> Mapping[str, str]:
        """Outputs whose address a stop hands back to the cloud, each with advice on how to keep it."""
        return {}


class PowerOnly(Kind[SpecT]):
    """A kind whose resources others make. Setpoint only starts and stops them."""

    powered = True
    power_only = True

    def create(self, subject: Subject[SpecT]) -> list[Action]:
        return []

    def compare(self, subject: Subject[SpecT], observed: Observed) -> list[Change]:
        return []

    def delete(self, subject: Subject[SpecT], observed: Observed) -> list[Action]:
        return []


class Selector(PowerOnly[SpecT]):
    """A kind that stands for existing resources of another kind, and only starts and stops them.

    Of its `Api`, only `read` is called.
    """

    selects: ClassVar[str]
    scope_options = ()
    columns = ()

    @abstractmethod
    def matches(self, spec: SpecT, observed: Observed) -> dict[str, Json]:
        """The options of each match, by a short name. May raise `Refusal`."""

    @abstractmethod
    def wakes_all(self, spec: SpecT) -> bool:
        """Whether a scheduled start wakes even those that the selector did not stop."""

    @abstractmethod
    def labels_of(self, observed: Observed) -> dict[str, str]:
        """The labels by which it finds this resource of the kind that it `selects`. Empty for one that it skips."""

    def export(self, observed: Observed) -> Export:
        raise Refusal("a selector is not a thing in the cloud")


class Api(Protocol):
    """The calls of one kind, safe to use from several threads. Every error is a `CloudError`.

    Nothing here waits or retries: the engine does both.
    """

    names_per_call: int = 1
    """How many names `read_some` is given at most. With 1 it is never called."""

    def read(self, location: Location) -> Json | None: ...

    def confirm(self, location: Location, listed: Json) -> Json | None:
        """A single read before a deletion. It may take from a listing what lies outside the resource itself."""
        return self.read(location)

    def read_some(self, scope: str, names: Sequence[str]) -> dict[str, Json]:
        """What `read_all` would give for these, at a cost that does not grow with the scope."""
        return {name: raw for name in names if (raw := self.read(Location(scope, name))) is not None}

    def read_all(self, scope: str) -> dict[str, Json]:
        """Every page, keyed by `Location.name`. Raises rather than return an incomplete answer."""

    def locations(self, project: str) -> set[str]:
        """For kinds whose scope has a location: those in which the project has any."""
        return set()

    def prepare(self) -> None:
        """A write is likely to follow, so whatever that needs can be loaded while the reads wait for the network."""
        return

    def send(self, location: Location, action: Action, request_id: str) -> str | None:
        """Makes the write. Returns the operation to poll, or `None` if there is nothing to wait for."""

    def rehearse(self, location: Location, action: Action) -> Sequence[tuple[str, Location]]:
        """Raises if reads alone show that this write would fail, because something that it names is missing.

        A `Refusal` means that the write would do harm as things stand, and leaves the resource `blocked`.

        Returns the kind and location of each resource that must be gone first, such as a zone's record sets. It is
        asked about any action, before those ahead of it are made, and for thousands of resources in one plan.
        """
        return ()

    def probe(self, location: Location, args: Json, memo: Json) -> Readiness:
        """For kinds that give a `Probe`."""
        return Readiness("ready")

    def poll(self, location: Location, operation: str) -> bool:
        """Whether it has ended, or been forgotten by the cloud. Raises `OperationFailed` if it ended badly."""

    def poll_all(self, scope: str, operations: Sequence[str]) -> dict[str, bool]:
        """`poll`'s answer for as many of these as a listing gives cheaply. The rest are polled singly."""
        return {}

    def recover(self, location: Location, request_id: str) -> str | None:
        """The operation of a write whose reply was lost, if one can be found."""


@dataclass(frozen=True)
class SecretVersion:
    name: str
    """In full, and with the version's number."""
    text: str = field(repr=False)


class Secrets(Protocol):
    def access(self, name: str) -> SecretVersion:
        """`name` is `projects/P/secrets/S/versions/V`. Every error is a `CloudError`."""


class Kinds(Protocol):
    """The registry, which imports a kind only when it is asked for."""

    def names(self) -> Sequence[str]: ...

    def by_label(self) -> str:
        """The selector that a command with a `label` and no stack stands for."""

    def instead_of(self, name: str) -> str | None:
        """For another tool's name for a kind: what to write here."""

    def kind(self, name: str) -> Kind[Any]: ...
