"""Compute Engine's resources that are made, changed and deleted by plain calls, all from one base."""

KINDS = {
    f"gce_{noun.lower()}": (f"{noun.lower()}:{noun}", f"api:{noun}Api")
    for noun in ("Network", "Subnetwork", "Firewall", "Address", "Disk", "Router")
}
