"""A module that a single-file plugin imports from its own directory."""

LETTERS = "abcdefghijklmnopqrstuvwxyz"
