"""The run directory, its schema, and migrations from older formats."""
