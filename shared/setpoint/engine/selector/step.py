"""A selector's step: find its matches, give each a power-only record of its own, and wait for them."""

from typing import Any

from setpoint.engine.ports import Conflict, Ports
from setpoint.engine.resource import order
from setpoint.engine.resource import power as goals
from setpoint.engine.resource.decide import Rest
from setpoint.engine.scope.cloud import Cloud
from setpoint.engine.scope.drift import keep_watch
from setpoint.engine.stack.goals import restarted
from setpoint.engine.tables import State, wake_for
from setpoint.model.kind import Json, Observed, Selector
from setpoint.model.manifest import Entry
from setpoint.model.state.records import Links, Record, digest, identity_id
from setpoint.model.values import replace


def search(ports: Ports, cloud: Cloud, selector: Record) -> tuple[Record, Observed]:
    observed = ports.registry.kind(selector.entry.kind).observe(cloud.read(selector, alone=True) or {}, {})
    return replace(selector, outputs=observed.outputs), observed


def fan_out(ports: Ports, state: State, selector: Record, observed: Observed) -> Record:
    """Doing it again after a crash is harmless."""
    selector, members = members_for(ports, state, selector, observed)
    state.records.save_all(members)
    keep_watch(ports, state, members)
    ports.waker.wake([wake_for(member) for member in members])
    return selector


def members_for(ports: Ports, state: State, selector: Record, observed: Observed) -> tuple[Record, list[Record]]:
    """Writes nothing. Raises `Refusal` if there are too many matches."""
    kind = ports.registry.kind(selector.entry.kind)
    assert isinstance(kind, Selector)
    spec, now = kind.spec.parse(selector.entry.options), ports.clock()
    entries = [_entry(ports, selector, kind, *match) for match in kind.matches(spec, observed).items()]
    wanted = {digest(selector.id, identity_id(entry)): entry for entry in entries}
    existing = state.records.get_all(dict.fromkeys((*selector.links.members, *wanted)))
    if any(member.run > selector.run for member in existing.values()):
        raise Conflict
    wake_all = kind.wakes_all(spec) or not selector.entry.stops_on_schedule
    members = []
    for id, entry in wanted.items():
        member = existing.get(id) or Record(id, selector.stack, entry, mark=id)
        member = replace(_joining(member, selector, now), entry=entry, fate="keep")
        members.append(goals.for_member(member, selector, wake_all))
    for member in (member for id, member in existing.items() if id not in wanted):
        members.append(replace(_joining(member, selector, now), fate="release", power=None, ordered_at=0))
    links = replace(selector.links, members=tuple(wanted))
    return replace(selector, links=links, fanned=True), members


def at_rest(selector: Record) -> Rest:
    count = len(selector.links.members)
    return Rest("ready", f"{count:,} {'matches' if count > 1 else 'match'}" if count else "nothing matches")


def behind_members(members: list[Record]) -> order.Hold | None:
    return order.behind_unready(members, "waits for its matches")


def yielded(state: State, record: Record) -> str | None:
    """Why a match, or the subject of a one-off command, is left alone, if it is."""
    for other in state.records.find(identity=identity_id(record.entry)):
        if other.id == record.id or other.stack is None or other.entry.manage == "observe":
            continue
        if not (other.parent or other.entry.yields or other.gone):
            return f"left alone: the stack `{other.stack}` declares it, as `{other.entry.key}`"
        if record.power and (other.parent or other.entry.yields) and other.ordered_at > record.ordered_at:
            return f"left alone: a later {other.request} has decided its power"
    return None


def _entry(ports: Ports, selector: Record, kind: Selector[Any], label: str, options: Json) -> Entry:
    target = ports.registry.kind(kind.selects)
    spec = target.spec.parse(options)
    return replace(
        selector.entry,
        key=f"{selector.entry.key}[{label}]",
        group=f"{selector.entry.key}[{label}]",
        kind=target.name,
        location=target.locate(spec),
        identity={name: str(getattr(spec, name)) for name in target.identity},
        options=options,
        reads=(),
        manage="power",
        selects=False,
    )


def _joining(member: Record, selector: Record, now: float) -> Record:
    return replace(
        restarted(member, selector.run, now),
        links=Links(),
        parent=selector.id,
        request=selector.request,
        revision=selector.revision,
        rank=selector.rank,
        drifting=selector.drifting,
        actions=member.actions if member.run == selector.run and not selector.drifting else (),
        failure=member.failure if selector.drifting else None,
        fresh=max(member.fresh, selector.fresh),
    )
