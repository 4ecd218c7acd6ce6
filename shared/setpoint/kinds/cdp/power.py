"""Whether an environment is on or off, and whether a start or a stop is called for.

Between flows CDP derives an environment's status from FreeIPA alone, so it can read AVAILABLE with the Data Lake down.
"""

from setpoint.kinds.cdp import clusters, statuses
from setpoint.model.errors import Refusal
from setpoint.model.kind import Json, Power
from setpoint.model.manifest.references import dig


def reached(environment: Json, hubs: bool) -> Power | None:
    """`hubs`: whether it is on only with its Data Hubs."""
    power = statuses.power(environment["status"])
    if power == "off":
        return None if needs_stop(environment) or any(each.turning for each in clusters.of(environment)) else "off"
    counted = [each for each in clusters.of(environment, hubs) if (each.title, each.state) != (clusters.HUB, "defunct")]
    return power if all(each.state == "running" for each in counted) else None


def busy(environment: Json) -> str | None:
    """A Data Hub's transition does not count: one hub that hangs would keep everything else running all night."""
    if statuses.is_busy(environment["status"]):
        return f"CDP reports {environment['status']}"
    return next((str(lake) for lake in clusters.of(environment, hubs=False) if lake.turning), None)


def awaited(environment: Json, want: Power, hubs: bool) -> str | None:
    """A Data Hub in transition, if only hubs stand between the environment and `want`, and no call would help yet."""
    hub = next((str(each) for each in clusters.of(environment) if each.turning and each.title == clusters.HUB), None)
    if want == "off":
        return None if needs_stop(environment) else hub
    return hub if hubs and not broken(environment) and not needs_start(environment, hubs=False) else None


def hubs_to_start(environment: Json) -> list[str]:
    """Those that are down, once FreeIPA and the lake are up."""
    if statuses.power(environment["status"]) != "on" or broken(environment) or needs_start(environment, hubs=False):
        return []
    return sorted(each.name for each in clusters.of(environment) if each.needs_start)


def hubs_to_stop_singly(environment: Json) -> list[str]:
    """CDP gives up an environment's stop at the first Data Hub that refuses, which would leave these hubs running."""
    hubs = [each for each in clusters.of(environment) if each.title == clusters.HUB and each.state != "stopped"]
    one_refuses = environment["status"] == "STOP_DATAHUB_FAILED" or any(each.why_no_stop for each in hubs)
    if not one_refuses or len(hubs) < 2:
        return []
    # A hub whose own stop has failed is left to the environment's stop, which reports the cause.
    return sorted(each.name for each in hubs if each.status in ("AVAILABLE", "NODE_FAILURE"))


def broken(environment: Json) -> str | None:
    """A Data Hub in trouble does not break the environment, which serves its other hubs without it."""
    if statuses.is_broken(environment["status"]):
        return statuses.in_words(environment)
    if statuses.power(environment["status"]) != "on":
        return None
    lakes = clusters.of(environment, hubs=False)
    return next((str(lake) for lake in lakes if lake.state not in ("running", "stopped") and not lake.turning), None)


def needs_stop(environment: Json) -> bool:
    status = environment["status"]
    if statuses.is_busy(status):
        return False
    return statuses.may_have_freeipa_running(status) or any(each.needs_stop for each in clusters.of(environment))


def needs_start(environment: Json, hubs: bool) -> bool:
    """Raises `Refusal` for a Data Hub that is wanted and that a start does not bring up."""
    status, wanted = environment["status"], clusters.of(environment, hubs)
    if statuses.is_busy(status) or statuses.is_past_starting(status):
        return False
    if statuses.power(status) == "off" or statuses.is_half_turned(status) or any(each.needs_start for each in wanted):
        return True
    if statuses.is_broken(status):
        return any(server.get("instanceStatus") == "STOPPED" for server in dig(environment, "freeipa.instances") or ())
    if not broken(environment) and (hub := next((each for each in wanted if each.state in ("unwell", "stale")), None)):
        raise Refusal(f"{hub}. A start does not mend that: repair it in CDP, or apply `datahub_start: false`")
    return False
