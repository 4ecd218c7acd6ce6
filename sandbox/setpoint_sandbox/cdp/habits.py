"""What Cloudera's documents and its open source backend leave open or disagree on, so that tests can try both ways."""

from dataclasses import dataclass, field


@dataclass
class Habits:
    # Whether `updateTags` keeps the tags that it is not given.
    merge_tags: bool = True
    # Whether `updateTags` goes on to retag what exists, in a flow. The backend does; the API's text says not.
    retag: bool = False
    # Whether a creation with neither a tunnel nor public addresses fails, for want of another route to its hosts.
    isolated_networks: bool = False
    # Whether the list of an account with no environment is NOT_FOUND, as cdpy expects.
    empty_is_not_found: bool = False
    # How long after a flow the status is overwritten with one that goes by FreeIPA alone.
    sync_seconds: float = 180
    # What Cloudera has switched on for the account: AZURE_MULTIAZ, GCP_MULTIAZ or NEWER_MEDIUM_DUTY.
    entitlements: set[str] = field(default_factory=set)
