"""Keeps cloud resources in the state that a YAML file declares."""
