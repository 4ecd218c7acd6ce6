"""Options that name a region or a zone."""

from typing import Annotated

from setpoint.model.options.values import matching

REGION = r"[a-z]+(-[a-z]+)+[0-9]+"
REGION_OR_ZONE = rf"{REGION}(-[a-z][a-z0-9]*)?"

Region = Annotated[str, matching(REGION, "write a region, such as europe-west1")]
RegionOrZone = Annotated[str, matching(REGION_OR_ZONE, "write a region or a zone, such as europe-west1-b")]
