"""Whom a resource waits for. Pure.

It cannot deadlock: on the way up a resource waits for its dependencies, but one that is to stop or go gets down
first, and for that it waits only for dependants that are on their way down too. A withdrawal waits for nobody.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from setpoint.model.state.records import Record


@dataclass(frozen=True)
class Hold:
    blocker: Record
    reason: str
    cause: str | None
    """Set if the blocker will not get there without help."""
    downward: bool


def behind_dependants(dependants: Sequence[Record]) -> Hold | None:
    return _hold(
        (other for other in dependants if not other.down and other.phase != "ready"),
        lambda other: f"waits for {other.entry.key} to {'stop' if other.fate == 'keep' else 'go'}",
        downward=True,
    )


def behind_publishers(readers: Sequence[Record], addresses: Sequence[str]) -> Hold | None:
    # One that the stack never held is asked too, but its trouble is no reason to keep a VM running.
    return _hold(
        (other for other in readers if set(addresses) & set(other.recall) and (other.claimed or not other.settled)),
        lambda other: f"waits for {other.entry.key} to give up its address",
    )


def behind_predecessors(predecessors: Sequence[Record]) -> Hold | None:
    return _hold(
        (other for other in predecessors if not other.gone),
        lambda other: f"waits for {other.entry.location.name}, which it replaces, to go",
        downward=True,
    )


def before_making_way(needs: Sequence[Record]) -> Hold | None:
    """Nothing is deleted for a successor that would be held back. A need that waits for the deletion is let pass."""
    return _hold(
        (other for other in needs if not (other.phase == "ready" or other.gone or _waits_downward(other))),
        lambda other: f"waits for {other.entry.key}",
    )


def _waits_downward(record: Record) -> bool:
    return record.downward and not record.settled


def behind_dependencies(record: Record, dependencies: Sequence[Record]) -> Hold | None:
    def usable(other: Record) -> bool:
        if other.phase == "ready" or other.gone or (other.reprieved and other.settled and other.serving):
            return True
        # A name in use follows its VMs' addresses even while one of them is in trouble.
        known = other.serving or (not record.editing and bool(other.tenure and other.outputs))
        return other.settled and known and record.entry.follows and record.tenure is not None

    return _hold((other for other in dependencies if not usable(other)), lambda other: f"waits for {other.entry.key}")


def behind_unready(others: Sequence[Record], reason: str) -> Hold | None:
    return _hold((other for other in others if other.phase != "ready" and not other.gone), lambda other: reason)


def may_start(dependencies: Sequence[Record]) -> bool:
    """A dependency whose edit is blocked, but that runs as it should, does not keep others switched off."""
    return all(other.phase == "ready" or other.gone or (other.settled and other.serving) for other in dependencies)


def _hold(blockers: Iterable[Record], reason: Callable[[Record], str], downward: bool = False) -> Hold | None:
    # With a pick that is as good as random, a waiter with n blockers wakes about log n times. Ids are hashes, and
    # are read backwards because blockers are woken, and so finish, in the order of their ids.
    blocker = min(blockers, key=lambda other: (other.settled, other.id[::-1]), default=None)
    if blocker is None:
        return None
    if not blocker.settled:
        return Hold(blocker, reason(blocker), None, downward or blocker.downward)
    cause = blocker.cause or f"{blocker.entry.key} is {blocker.phase}: {blocker.reason}"
    return Hold(blocker, f"held back, because {cause}", cause, downward=False)
