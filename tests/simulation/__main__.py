"""`python -m tests.simulation COUNT [FIRST] [STORM] [--processes N]` runs that many seeds, or replays one.

Without the name of a storm, it runs each storm. Without `--processes`, it uses every core.
"""

import argparse
import gc
import logging
import multiprocessing
import sys
import time
from functools import partial

from tests.simulation import environment, people, scheduled, seeded, sharing
from tests.simulation.witness import Violation

STORMS = {
    "seeded": seeded.simulate,
    "scheduled": scheduled.simulate,
    "people": people.simulate,
    "environment": environment.simulate,
    "sharing": sharing.simulate,
}


def attempt(storms, seed):
    for storm in storms:
        try:
            STORMS[storm](seed)
        except (Violation, Exception) as error:
            return f"seed {seed} of {storm}: {error!r}"[:400]
    return None


def main(storms, count, first=0, processes=None):
    logging.disable(logging.WARNING)
    gc.set_threshold(50_000, 20)  # As the CLI does. It saves about a tenth of the time.
    if count == 1:
        print(*(STORMS[storm](first) for storm in storms))
        return 0
    began, failures = time.monotonic(), 0
    with multiprocessing.Pool(processes) as pool:
        for failure in filter(None, pool.imap_unordered(partial(attempt, storms), range(first, first + count), 10)):
            failures += 1
            print(failure, flush=True)
    print(f"{count - failures} passed, {failures} failed in {time.monotonic() - began:.0f} s")
    return 1 if failures else 0


def parse(words):
    usage = f"python -m tests.simulation COUNT [FIRST] [{' | '.join(STORMS)}] [--processes N]"
    parser = argparse.ArgumentParser(usage=usage)
    parser.add_argument("count", type=int)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("--processes", type=int)
    numbers = parser.parse_args([word for word in words if word not in STORMS])
    return [word for word in words if word in STORMS] or list(STORMS), numbers.count, numbers.first, numbers.processes


if __name__ == "__main__":
    sys.exit(main(*parse(sys.argv[1:])))
