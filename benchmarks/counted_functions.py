"""The real entry points, with what Google bills for noted in the file that BENCH_LEDGER names.

Firestore is counted at its RPCs, below Setpoint's store, so the counts hold however that is written.
"""

import os
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from google.cloud.firestore_v1.services.firestore import FirestoreClient

_FUNCTIONS = Path(__file__).parents[1] / "functions"
# Short appends are atomic, so all the functions can share one file.
_LEDGER = os.open(os.environ["BENCH_LEDGER"], os.O_WRONLY | os.O_APPEND)


def _note(item: str, count: int = 1) -> None:
    os.write(_LEDGER, f"{item} {count}\n".encode())


def _count_reads(method: str, is_read: Callable[[Any], bool]) -> None:
    real = getattr(FirestoreClient, method)

    def counted(*arguments: Any, **options: Any) -> Iterator[Any]:
        # Even a query that finds nothing is billed as one read.
        _note("reads")
        replies = list(real(*arguments, **options))
        _note("reads", max(sum(map(is_read, replies)) - 1, 0))
        return iter(replies)

    setattr(FirestoreClient, method, counted)


def _count_writes(method: str) -> None:
    real = getattr(FirestoreClient, method)

    def counted(client: Any, request: Any, **options: Any) -> Any:
        # Deletions and writes that lose their compare-and-set are counted too, which errs on the dear side.
        _note("writes", len(request["writes"]))
        return real(client, request, **options)

    setattr(FirestoreClient, method, counted)


def _counted(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def entry_point(request: Any) -> Any:
        _note("invocations")
        try:
            return function(request)
        finally:
            _note("finished")

    return entry_point


_count_reads("batch_get_documents", lambda reply: "found" in reply or "missing" in reply)
_count_reads("run_query", lambda reply: "document" in reply)
_count_reads("run_aggregation_query", lambda reply: False)
_count_writes("commit")
_count_writes("batch_write")

sys.path.insert(0, str(_FUNCTIONS))
_real = runpy.run_path(str(_FUNCTIONS / "main.py"))
command = _counted(_real["command"])
config_upload = _counted(_real["config_upload"])
reconcile = _counted(_real["reconcile"])
tick = _counted(_real["tick"])
dead_letter = _counted(_real["dead_letter"])
