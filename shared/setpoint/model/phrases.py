"""Lists as people read them."""

from collections.abc import Sequence


def first_few(names: Sequence[str], most: int = 5, total: int | None = None) -> str:
    """`a, b and 3 more`. `total` is for names that are themselves only the first of that many."""
    shown = names[:most]
    rest = (total or len(names)) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest > 0 else "")
