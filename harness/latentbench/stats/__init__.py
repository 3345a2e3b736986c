"""Confidence intervals, hypothesis tests and ranks of scores."""
