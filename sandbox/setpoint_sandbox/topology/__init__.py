"""The hosted runtime on loopback: Google's emulators, the sandbox, and each function in its own process."""
