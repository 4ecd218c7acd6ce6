"""Tables for the docs."""

from collections.abc import Iterable, Sequence

Row = Sequence[str]


def table_of(head: Row, rows: Iterable[Row]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in (head, *rows))
    return "\n".join([first, "|" + "---|" * len(head), *rest])
