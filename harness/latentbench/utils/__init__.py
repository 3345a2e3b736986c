"""Low-level utilities: arrays, files, hashes, processes and hardware."""
