"""Trained models in the caller's process."""
