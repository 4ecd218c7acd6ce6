"""Taking the state as a whole to another store: backup, restore and move."""
