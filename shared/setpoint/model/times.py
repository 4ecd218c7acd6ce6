"""Times and spans as people read them."""

from datetime import UTC, datetime, tzinfo


def iso(at: float, zone: tzinfo = UTC) -> str:
    return datetime.fromtimestamp(round(at), zone).isoformat()


def wall_clock(at: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(round(at), zone):%a %Y-%m-%d %H:%M %Z}"


def span(seconds: float) -> str:
    """The two largest units: `3d 4h`."""
    left, parts = round(abs(seconds)), list[str]()
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        amount, left = divmod(left, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return " ".join(filter(None, parts[:2])) or "0s"


def when(at: float, now: float, zone: tzinfo) -> str:
    return f"{wall_clock(at, zone)} ({f'in {span(at - now)}' if at >= now else f'{span(at - now)} ago'})"
