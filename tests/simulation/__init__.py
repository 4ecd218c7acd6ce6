"""The real engine, kinds and SDKs against the sandbox, on a virtual clock, with faults at every boundary."""
