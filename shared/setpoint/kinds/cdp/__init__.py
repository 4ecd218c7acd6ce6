"""Cloudera CDP environments."""
