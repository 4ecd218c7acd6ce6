"""How options are read and described, for every kind."""
