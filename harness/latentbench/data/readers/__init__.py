"""Readers for user data: every format becomes `Table` batches, whose columns fill a `Corpus`."""
