"""Inspection of models and execution of trials, each in a separate process."""
