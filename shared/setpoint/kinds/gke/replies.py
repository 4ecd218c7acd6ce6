"""Checks that a reply with status 200 is what was asked for. A proxy or a gateway may answer in Google's place."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from google.protobuf import json_format
from requests import Response

from setpoint.kinds.gke import addresses
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Json

_LISTINGS = ("clusters", "operations")


def wrong(cause: str) -> CloudError:
    return CloudError(Fault.TRANSIENT, f"the reply {cause}. A proxy or a gateway may be answering in Google's place.")


@contextmanager
def readable() -> Iterator[None]:
    """For what the libraries raise on a body of another shape. Their text is left out, since it quotes the body."""
    try:
        yield
    except (json_format.Error, AttributeError, TypeError, ValueError) as error:
        raise wrong(f"cannot be read ({type(error).__name__})") from None


def check_body(response: Response, **_: object) -> None:
    if not 200 <= response.status_code < 300:
        return
    try:
        body = response.json()
    except ValueError:
        form = "is HTML" if response.content.lstrip().startswith(b"<") else "is cut short, or is not JSON"
        raise wrong(f"from GKE {form}") from None
    if not isinstance(body, dict):
        raise wrong("from GKE is not a JSON object")
    collection = urlsplit(response.url).path.split("/")[-3:]
    # `{}` passes, because that is how GKE says that there are none.
    listing = response.request.method == "GET" and collection[0] == "locations" and collection[-1] in _LISTINGS
    if listing and body and not body.keys() & {collection[-1], "missingZones"}:
        raise wrong(f"from GKE is not a list of {collection[-1]}")


def check_cluster(cluster: Json, scope: str, name: str | None = None) -> None:
    """Without `name`, it comes from a listing."""
    if not {"name", "id", "location"} <= cluster.keys() or not all("name" in p for p in cluster.get("node_pools", ())):
        raise wrong("from GKE does not describe a cluster")
    project, _, place = scope.partition("/")
    found = cluster["location"]
    here = (found, cluster["name"]) == (place, name) if name else place in ("-", found, addresses.region_of(found))
    owner = addresses.below_projects(cluster.get("self_link", ""))[0]
    # A link may name the project by its number, or spell a domain's project in another way.
    ours = owner in ("", project) or owner.isdigit() or ":" in project
    if not here or not ours:
        raise wrong(f"from GKE is about another cluster, {cluster['name']} in {owner or project}/{found}")


def check_operation(operation: Json, name: str | None = None, cluster: str | None = None) -> None:
    if not {"name", "status"} <= operation.keys() or not operation.keys() & {"operation_type", "target_link"}:
        raise wrong("from GKE does not describe an operation")
    target = operation.get("target_link", "").partition("/clusters/")[2].partition("/")[0]
    if name not in (None, operation["name"]) or (cluster and target not in ("", cluster)):
        raise wrong(f"from GKE is about another operation, {operation['name']}")


def checked_group(group: Json, name: str | None = None) -> Json:
    if "name" not in group or name not in (None, group["name"]) or not isinstance(group.get("targetSize"), int):
        raise wrong(f"from Compute Engine does not describe {name or 'an instance group'}")
    return group


def groups_in(page: Json) -> list[Json]:
    if page.get("kind") != "compute#instanceGroupManagerList":
        raise wrong("from Compute Engine is not a list of instance groups")
    return [checked_group(group) for group in page.get("items", ())]
