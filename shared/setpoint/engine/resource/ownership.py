"""Whose a resource is, going by what was observed. Pure."""

from collections.abc import Sequence
from typing import Any

from setpoint.engine.resource.situation import Situation, Successor
from setpoint.model import references
from setpoint.model.errors import Refusal
from setpoint.model.kind import Json, Kind
from setpoint.model.options import Options
from setpoint.model.state.records import Record
from setpoint.model.values import replace


def situation_of(kind: Kind[Any], record: Record, spec: Options, raw: Json | None) -> Situation:
    """Brings the record up to date with what the cloud returned."""
    observed = None if raw is None else kind.observe(raw, record.memo)
    stranger = observed is not None and observed.uid != record.uid
    if observed and record.deleted and record.fate != "keep" and (stranger or observed.uid is None):
        observed = None  # A namesake that came after the deletion is not hunted.
    if raw is None or observed is None:
        return Situation(kind, replace(record, outputs={}, ephemeral=()), spec, None)
    if observed.mark and observed.mark in (record.born, record.mark):
        record = replace(record, tenure="created", born=None, marks=(observed.mark,))
    elif stranger and record.uid is not None:
        record = replace(record, tenure=None, marks=(), applied={}, memo={}, restore=None)
        observed = kind.observe(raw, {})
    record = replace(record, uid=observed.uid, outputs=observed.outputs, ephemeral=observed.ephemeral)
    if observed.interrupted and record.aim == "on" and record.fate == "keep" and record.entry.manage != "observe":
        record = replace(record, restore="on")
    return Situation(kind, record, spec, observed)


def successor_of(kind: Kind[Any], successors: Sequence[Record]) -> Successor | None:
    for record in successors:
        if record.entry.kind == kind.name and record.fate == "keep":
            return Successor(record, kind.spec.parse(references.without_references(record.entry.options)))
    return None


def adopted(situation: Situation) -> Record:
    """For a resource that matches, or that the file says to take over."""
    record, observed = situation.record, situation.observed
    if observed is None or record.tenure or record.entry.manage != "all" or record.fate != "keep":
        return record
    return replace(record, tenure="adopted", marks=(observed.mark,) if observed.mark else ())


def marks_when_ready(situation: Situation) -> tuple[str, ...]:
    """Earlier marks lapse. Data that others wrote becomes the stack's only if it is what the file declares."""
    mark = situation.observed and situation.observed.mark
    if not mark:
        return situation.record.marks
    try:
        ours = situation.subject.ours or any(a.mark == mark for a in situation.kind.create(situation.subject))
    except Refusal:
        ours = False
    return (mark,) if ours else situation.record.marks
