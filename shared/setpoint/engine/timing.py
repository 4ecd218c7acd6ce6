"""Every interval that the engine uses, in seconds."""

import zlib

from setpoint.model.kind import CALL_TIMEOUT

LEASE = 5 * CALL_TIMEOUT
"""How long a write is left to the process that holds its lease."""
SEND_BY = CALL_TIMEOUT
"""How soon after its lease begins a write must be sent."""
TIME_TO_LAND = 5.0
"""How long a request that got no reply is given to land before anyone looks."""
WAITER_BACKSTOP = 600.0
STACK_BACKSTOP = 120.0
DRIFT_RETRY = 60.0
OLD_FORMAT_SEARCH = 3600.0
"""Between searches for work that an older version, which may still be running, has left undone."""
TIMER_RANGE = 25 * 86400.0
"""Cloud Tasks looks 30 days ahead. What lies further is armed by a later step, or found by the sweep."""
RETENTION = 30 * 86400.0
"""How long a destroyed stack, or a member that its selector has lost, is remembered."""
MAX_TRIES = 6
"""Errors in a row before a resource is reported as failed. It is still tried again."""

_SKEW = 0.05


def is_due(due: float | None, now: float) -> bool:
    """A timer that fires by another machine's clock may be a little early."""
    return due is not None and due <= now + _SKEW


def poll_interval(elapsed: float) -> float:
    return min(max(elapsed / 4, 1.0), 90.0)


def backoff(tries: int, jitter: float) -> float:
    """`jitter` is between 0 and 1."""
    return min(2.0 ** min(tries - 1, 6), 60.0) * (0.5 + jitter / 2)


def throttle(tries: int) -> float:
    """How long a whole scope holds back. Quotas refill every minute, so a longer pause would waste them."""
    return min(2.0**tries, 15.0)


def retry_interval(retries: int, id: str) -> float:
    """Between unasked tries at something that failed. The id spreads a fleet's tries out."""
    return min(60.0 * 2.0 ** min(retries, 4), 900.0) * (0.75 + zlib.crc32(id.encode()) / 2**34)
