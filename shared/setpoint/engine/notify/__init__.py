"""Messages for people: when one is called for, what it says, and that each channel gets it once."""
