"""All input and output for resources: the store, the cloud and wakes."""
