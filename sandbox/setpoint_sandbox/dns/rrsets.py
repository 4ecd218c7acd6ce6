"""The rules for one record set on its own."""

from setpoint_sandbox.core.errors import ApiError, Json
from setpoint_sandbox.core.shapes import Shape, conform
from setpoint_sandbox.dns import errors, rdata

RRSET: Shape = {
    "kind": str,
    "name": str,
    "type": str,
    "ttl": int,
    "rrdatas": [str],
    "signatureRrdatas": [str],
    "routingPolicy": {"kind": str, "healthCheck": str, "geo": dict, "wrr": dict, "primaryBackup": dict},
}
_MOST_RECORDS = 100


def key(name: str, record_type: str) -> str:
    return f"{name.lower()} {record_type}"


def title(rrset: Json) -> str:
    return f"{rrset['name']} ({rrset['type']})"


def stored_form(body: Json, origin: str, field: str) -> Json:
    asked = conform(body, RRSET, field)
    for part in ("name", "type", "ttl"):
        if part not in asked:
            raise errors.required(f"{field}.{part}")
    name, record_type = asked["name"].lower(), asked["type"]
    if not rdata.is_name(name, wildcard=True) or not f".{name}".endswith(f".{origin}"):
        raise errors.invalid(f"{field}.name", asked["name"])
    if record_type not in rdata.TYPES:
        raise errors.invalid(f"{field}.type", record_type)
    if not 0 <= asked["ttl"] < 2**31:
        raise errors.invalid(f"{field}.ttl", asked["ttl"])
    if record_type == "NS" and name.startswith("*."):
        raise ApiError(400, "wildcardNotAllowed", f"The resource record set '{field}' cannot be a wildcard NS.")
    if record_type == "ALIAS" and name != origin:
        raise ApiError(400, "invalid", f"The resource record set '{field}' is an ALIAS, which belongs at the apex.")
    data = _policy(asked, field) if "routingPolicy" in asked else _records(asked, field)
    return {"name": name, "type": record_type, "ttl": asked["ttl"], **data, "kind": "dns#resourceRecordSet"}


def _policy(asked: Json, field: str) -> Json:
    policy = asked["routingPolicy"]
    if asked.get("rrdatas") or len(policy.keys() & {"geo", "wrr", "primaryBackup"}) != 1:
        raise ApiError(400, "invalid", f"'{field}' must have either rrdatas or exactly one routing policy.")
    return {"routingPolicy": policy | {"kind": "dns#rRSetRoutingPolicy"}}


def _records(asked: Json, field: str) -> Json:
    record_type, texts = asked["type"], asked.get("rrdatas", [])
    if not texts:
        raise errors.required(f"{field}.rrdata")
    if len(texts) > _MOST_RECORDS:
        raise errors.over_quota("resourceRecordsPerRrset")
    if len(texts) > 1 and record_type in ("ALIAS", "CNAME", "SOA"):
        message = f"The resource record set '{field}' is of type {record_type}, so it can hold only one record."
        raise ApiError(400, "invalidRecordCount", message)
    records: list[str] = []
    fold = str if record_type in ("TXT", "SPF", "CAA", "NAPTR") else str.lower
    for index, text in enumerate(texts):
        try:
            record = rdata.stored_form(record_type, text)
        except ValueError:
            raise errors.invalid(f"{field}.rrdata[{index}]", text) from None
        if fold(record) in map(fold, records):
            raise ApiError(400, "invalid", f"The resource record set '{field}' has the record '{text}' twice.")
        records.append(record)
    return {"rrdatas": records, "signatureRrdatas": []}
