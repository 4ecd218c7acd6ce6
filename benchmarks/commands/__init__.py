"""The parts of the `commands` row. A new kind is one entry in `kinds.py`, and a new command one in `steps.py`."""
