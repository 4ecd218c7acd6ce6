"""The JSON Schema and the option reference, both made from the kinds."""
