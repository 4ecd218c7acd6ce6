"""The manifest, records, messages and the contract of a kind. Nothing here does I/O."""
