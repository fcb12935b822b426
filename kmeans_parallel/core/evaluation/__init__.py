"""How well a set of centers describes a set of rows."""
