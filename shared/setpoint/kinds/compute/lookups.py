"""What a write needs to know from the cloud just before it is sent."""

import threading
import time
from collections.abc import Iterable

from setpoint.kinds.compute.clients import Clients
from setpoint.kinds.compute.creation import STACK_LABEL
from setpoint.kinds.compute.paths import name_of, project_of, refers_to, region_of
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Json

_CACHE_SECONDS = 60.0


class Lookups:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._lock = threading.Lock()
        self._images: dict[tuple[str, ...], tuple[str, float]] = {}
        self._disks: dict[tuple[str, str], tuple[set[str], float]] = {}

    def saw_disks(self, project: str, zone: str, names: Iterable[str]) -> None:
        """Lets a fleet's creates rest on the listing that their decisions rested on."""
        self._disks[project, zone] = set(names), time.monotonic() + _CACHE_SECONDS

    def doubt_disk(self, project: str, zone: str, name: str) -> None:
        """A VM that is read singly has its disk looked up singly."""
        self._disks.get((project, zone), (set(), 0))[0].add(name)

    def boot_disk(self, project: str, zone: str, name: str, args: Json) -> Json:
        """Google may attach a namesake disk in place of a new one, and then delete it with the VM."""
        disk: Json = dict(args["body"]["disks"][0])
        parameters = disk.pop("initializeParams")
        names, until = self._disks.get((project, zone), (set(), 0))
        listed_absent = name not in names and time.monotonic() < until
        leftover = None if listed_absent else self._clients.rest.find([project, "zones", zone, "disks", name])
        if leftover is None:
            return disk | {"initializeParams": parameters | {"sourceImage": self._image(args["images"])}}
        if _used_by(leftover, zone, name):
            raise CloudError(Fault.STALE, f"the VM {name} exists already")
        reuse, stack = args.get("reuse"), leftover.get("labels", {}).get(STACK_LABEL)
        if reuse and (reuse["adopt"] or reuse["stack"] == stack):
            return disk | {"source": f"projects/{project}/zones/{zone}/disks/{name}"}
        raise CloudError(
            Fault.PERMANENT,
            f"a disk named {name} already exists in {zone}, and it is not this stack's persistent boot disk. "
            "List it under `disks` to boot from it, or delete it.",
        )

    def reservation(self, project: str, zone: str, address: str) -> Json | None:
        """By IP address or by name."""
        addresses = [project, "regions", region_of(zone), "addresses"]
        if address[0].isalpha():
            return self._clients.rest.find([*addresses, address])
        found = self._clients.list_all(addresses, filter=f'address = "{address}"')
        return next((each for each in found if each.get("address") == address and is_external(each)), None)

    def free_address(self, project: str, zone: str, name: str, address: str) -> Json:
        """The fields of an access config that give the VM `name` this reserved address."""
        found = self.reservation(project, zone, address)
        if found is None or not is_external(found):
            raise CloudError(
                Fault.PERMANENT,
                f"no external address {address} is reserved in {region_of(zone)} of {project}. "
                "Reserve it with `gcloud compute addresses create`, or write `external_ip: ephemeral`.",
            )
        if found.get("users") and not _used_by(found, zone, name):
            raise CloudError(
                Fault.PERMANENT,
                f"the address {address} is in use by {name_of(found['users'][0])}. Free it, or name another.",
            )
        return {"natIP": found["address"], "networkTier": found.get("networkTier")}

    def check_parts(self, project: str, zone: str, args: Json) -> None:
        """Whether what a create names is there. That it is in use is no matter: its user is about to go."""
        find, body = self._clients.rest.find, args["body"]
        if "images" in args:
            self._first_image(args["images"])
        parts = [("machineTypes", "machine type", name_of(body["machineType"]))]
        parts += [("disks", "disk", name_of(disk["source"])) for disk in body["disks"] if "source" in disk]
        missing = [(what, name) for where, what, name in parts if not find([project, "zones", zone, where, name])]
        if args["address"] and not self.reservation(project, zone, args["address"]):
            missing.append(("address", args["address"]))
        if missing:
            names = " and ".join(f"no {what} {name}" for what, name in missing)
            raise CloudError(Fault.PERMANENT, f"there is {names} for {zone} of {project}")

    def _image(self, candidates: list[str]) -> str:
        if len(candidates) == 1:
            return candidates[0]
        key = tuple(candidates)
        # Held during the calls, so that many creates at once share one lookup.
        with self._lock:
            if key not in self._images or self._images[key][1] < time.monotonic():
                self._images[key] = self._first_image(candidates), time.monotonic() + _CACHE_SECONDS
            return self._images[key][0]

    def _first_image(self, candidates: list[str]) -> str:
        for path in candidates:
            if self._clients.rest.find(path.split("/")[1:]):
                return path
        projects = " or ".join(dict.fromkeys(project_of(path) or "" for path in candidates))
        raise CloudError(
            Fault.PERMANENT,
            f"no image or family named {name_of(candidates[0])} was found in {projects}. "
            "Check the name with `gcloud compute images list`, or set `image_project`.",
        )


def is_external(address: Json) -> bool:
    return address.get("addressType") != "INTERNAL"


def _used_by(resource: Json, zone: str, name: str) -> bool:
    return any(refers_to(f"zones/{zone}/instances/{name}", user) for user in resource.get("users", ()))
