"""Conclusions, tables and figures from trial records, in each output format."""
