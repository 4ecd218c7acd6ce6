"""A stack's step: what time and requests ask of each of its resources."""
