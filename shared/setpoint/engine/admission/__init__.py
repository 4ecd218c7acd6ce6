"""How a request is checked, and committed to its stack."""
