"""Where a project has VMs."""

from setpoint.kinds.compute.clients import Clients
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.connection import Connection


def locations(connection: Connection, project: str) -> set[str]:
    return {name_of(instance["zone"]) for instance in Clients(connection).instances_everywhere(project)}
