"""How a zone's nested settings are compared."""

from setpoint.kinds.declared import Comparison
from setpoint.kinds.dns.zone_spec import network_url

SETTINGS = Comparison({"state": "off", "forwarding_path": "default", "key_length": 0}, network_url)
