"""The order of a stop's or a start's writes, so that one that GKE keeps refusing does not hold up the others.

The engine sends only the first write, and tries again later if it is refused. A kind is not told of a refusal, so the
memo counts each write's tries: one that has been tried and is still called for did not work.
"""

from collections.abc import Sequence

from setpoint.kinds.gke import live
from setpoint.model.kind import Action, Json


def ordered(actions: Sequence[Action], cluster: Json, tries: dict[str, int]) -> list[Action]:
    """The least tried first, and among those, pools in ERROR last. The writes to one pool keep their order."""
    turns: dict[str, int] = {}
    ranked = []
    for action in actions:
        pool = action.args.get("pool", "")
        turns[pool] = max(turns.get(pool, 0), tries.get(action.summary, 0))
        ranked.append(((turns[pool], live.has_failed(live.pools(cluster).get(pool, {}))), action))
    return [action for _, action in sorted(ranked, key=lambda pair: pair[0])]


def counted(tries: dict[str, int], action: Action) -> dict[str, int]:
    return tries | {action.summary: tries.get(action.summary, 0) + 1}
