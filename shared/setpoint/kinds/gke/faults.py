"""What GKE's errors mean."""

import re

from setpoint.kinds.google_errors import Reply, Service
from setpoint.kinds.google_rest import not_found
from setpoint.model.errors import CloudError, Fault, OperationFailed
from setpoint.model.kind import Json

# The reason of these refusals is the generic `failedPrecondition`, so only their three wordings tell them apart.
_BUSY = re.compile(
    r"incompatible.operation|is currently being created, deleted|please wait and try again", re.IGNORECASE
)
_STALE = re.compile(r"fingerprint|\betag\b|resource.?version", re.IGNORECASE)
_THROTTLED = re.compile(r"rate.?limit", re.IGNORECASE)
_STOCKOUT = re.compile(r"GCE_STOCKOUT|ZONE_RESOURCE_POOL_EXHAUSTED|does not have enough resources")


def _classify(reply: Reply) -> CloudError | None:
    if reply.status in (400, 409, 429) and _BUSY.search(" ".join([reply.message, *reply.reasons])):
        return CloudError(Fault.BUSY, reply.message)
    if reply.status in (409, 412) or (reply.status == 400 and _STALE.search(reply.message)):
        return CloudError(Fault.STALE, reply.message)
    return not_found(reply)


class Denied(CloudError):
    """A read that the account may not make."""


def _classify_check(reply: Reply) -> CloudError | None:
    if reply.status == 403 and not _THROTTLED.search(" ".join(reply.reasons)):
        return Denied(Fault.PERMANENT, reply.message)
    return not_found(reply)


GKE = Service("container.googleapis.com", "roles/container.clusterAdmin", _classify)
COMPUTE = Service("compute.googleapis.com", "roles/compute.viewer", not_found)
COMPUTE_CHECKS = Service(COMPUTE.host, COMPUTE.role, _classify_check)


def failure(operation: Json) -> OperationFailed | None:
    """Of an operation that is DONE, which it also is when it failed."""
    error = operation.get("error", {})
    reason = error.get("message") or operation.get("status_message")
    if not reason and not error.get("code"):
        return None
    reason = reason or f"the operation ended with error code {error['code']}, and no explanation"
    return OperationFailed(Fault.STOCKOUT if _STOCKOUT.search(reason) else Fault.PERMANENT, reason)
