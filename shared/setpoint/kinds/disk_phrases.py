"""How a plan names the disks that a VM, an instance group or a node pool loses."""

_USUAL_SSD_GB = 375
_ALWAYS_WITH_SSDS = ("a2-ultragpu-", "a3-", "a4-", "a4x-", "a5x-", "z3-", "z4d-", "z4m-")


def sized(disk: str, size_gb: int | str | None) -> str:
    """For example `boot disk (20 GB)`. A disk that takes its size from an image has no size to show."""
    return f"{disk} ({int(size_gb):,} GB)" if size_gb else disk


def local_ssds(count: int, total_gb: int) -> str:
    """For example `local SSD (375 GB)` or `2 local SSDs (750 GB in all)`."""
    if count == 1:
        return sized("local SSD", total_gb)
    return f"{count} local SSDs ({total_gb:,} GB in all)" if total_gb else f"{count} local SSDs"


def local_ssds_of(machine_type: str, count: int) -> str | None:
    """The local SSDs of a template or a node pool, which give a count but no size. `None` if there are none.

    Some machine types come with local SSDs that no setting has to list, and whose size depends on the type.
    """
    if "lssd" in machine_type or machine_type.startswith(_ALWAYS_WITH_SSDS):
        return f"local SSDs (all that come with {machine_type})"
    return local_ssds(count, count * _USUAL_SSD_GB) if count else None
