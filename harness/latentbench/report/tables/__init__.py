"""The tables of a report, as plain text that every format can render."""
