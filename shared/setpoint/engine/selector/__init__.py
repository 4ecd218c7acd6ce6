"""The reconciler for selectors, which start and stop what they find. As pure as `resource`."""
