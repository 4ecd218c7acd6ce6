"""The other tools, unpatched, and kept on loopback."""
