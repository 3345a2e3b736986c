"""Helpers for the plugins that use pretrained weights."""
