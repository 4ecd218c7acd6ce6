"""The engine's ports, filled in for the embedded and the hosted runtime."""
