"""Manifests for the DNS tests, and what other people do in the cloud meanwhile."""

from tests.support.world import MANAGED_ZONE

WWW = "www.example.com."
ZONE_PATH = f"managedZones/{MANAGED_ZONE}"
POLICY = {"wrr": {"items": [{"weight": 1, "rrdatas": ["192.0.2.9"]}]}}


def record(**options):
    return {"kind": "dns_record_set", "managed_zone": MANAGED_ZONE, "name": WWW, "type": "A"} | options


def zone(**options):
    return {"kind": "dns_managed_zone", "name": MANAGED_ZONE, "dns_name": "example.com"} | options


def stack(**resources):
    return {"resources": resources}


def www(**options):
    return stack(www=record(**options))


def make_zone(world, **fields):
    body = {"name": MANAGED_ZONE, "dnsName": "example.com.", "description": "theirs"} | fields
    world.dns("POST", "managedZones", body).raise_for_status()
    world.writes()


def live_zone(world):
    reply = world.dns("GET", ZONE_PATH)
    return reply.json() if reply.ok else None


def edit_zone(world, **fields):
    world.dns("PUT", ZONE_PATH, live_zone(world) | fields).raise_for_status()
    world.writes()


def put(world, *values, name=WWW, type="A", ttl=300, **fields):
    """Someone else creates or overwrites a record set."""
    old = world.record_set(name, type)
    new = {"name": name, "type": type, "ttl": ttl, "rrdatas": list(values)} | fields
    change = {"deletions": [old] if old else [], "additions": [new]}
    world.dns("POST", f"{ZONE_PATH}/changes", change).raise_for_status()
    world.writes()


def values(world, name=WWW, type="A"):
    live = world.record_set(name, type)
    return live and sorted(live["rrdatas"])


def converge(world, manifest):
    """Applies it, and proves that applying it again writes nothing."""
    report = world.apply(manifest)
    assert report.ok, [row.reason for row in report.rows]
    world.writes()
    again = world.apply(manifest)
    assert (again.ok, again.changed, world.writes()) == (True, False, [])
    return report
