"""The functions on Google's emulators, and what they use."""
