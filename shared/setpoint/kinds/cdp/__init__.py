"""Cloudera CDP environments, Data Lakes and Data Hubs."""
