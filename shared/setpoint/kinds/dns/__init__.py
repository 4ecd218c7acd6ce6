"""Cloud DNS: managed zones and record sets."""

KINDS = {
    "dns_managed_zone": ("zone:ManagedZone", "api:ManagedZoneApi"),
    "dns_record_set": ("record_set:RecordSet", "api:RecordSetApi"),
}
