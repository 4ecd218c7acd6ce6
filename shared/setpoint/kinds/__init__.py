"""The kinds of resource, one package per family."""
