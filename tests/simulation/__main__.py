"""`python -m tests.simulation COUNT [FIRST]` runs that many seeds of each storm on every core, or replays one."""

import logging
import multiprocessing
import sys
import time

from tests.simulation import scheduled, seeded
from tests.simulation.witness import Violation


def simulate(seed):
    return seeded.simulate(seed), scheduled.simulate(seed)


def attempt(seed):
    try:
        simulate(seed)
    except (Violation, Exception) as error:
        return f"seed {seed}: {error!r}"[:400]
    return None


def main(count, first=0):
    logging.disable(logging.WARNING)
    if count == 1:
        print(*simulate(first))
        return 0
    began, failures = time.monotonic(), 0
    with multiprocessing.Pool() as pool:
        for failure in filter(None, pool.imap_unordered(attempt, range(first, first + count), 10)):
            failures += 1
            print(failure, flush=True)
    print(f"{count - failures} passed, {failures} failed in {time.monotonic() - began:.0f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
