"""Cloud DNS: managed zones, their record sets, and changes."""

from collections.abc import Callable

from setpoint_sandbox.core.routing import Route
from setpoint_sandbox.core.world import World
from setpoint_sandbox.dns.records import Records
from setpoint_sandbox.dns.variants import Variants
from setpoint_sandbox.dns.zones import Zones


class Dns:
    def __init__(self, world: World, has_network: Callable[[str], bool]) -> None:
        self.variants = Variants()
        self._zones = Zones(world, has_network, self.variants)
        self._records = Records(world, self._zones)

    def routes(self) -> list[Route]:
        return [*self._zones.routes(), *self._records.routes()]
