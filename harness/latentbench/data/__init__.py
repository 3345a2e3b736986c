"""Dataset downloads, file readers and deterministic splits."""
