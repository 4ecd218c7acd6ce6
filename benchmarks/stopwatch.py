"""Runs a command and writes what it used to a file: `stopwatch.py FILE COMMAND...`.

Linux starts a child's peak memory at its parent's size, so the parent has to be a process as small as this one.
"""

import json
import os
import sys
import time


def main(report: str, *command: str) -> int:
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    used = {
        "seconds": round(time.perf_counter() - began, 3),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_mb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }
    with open(report, "w") as file:  # noqa: PTH123
        json.dump(used, file)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
