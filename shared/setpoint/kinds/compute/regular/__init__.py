"""Compute Engine's resources that are made, changed and deleted by plain calls, all from one base."""
