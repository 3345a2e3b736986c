"""Plugin discovery, instantiation and fingerprints."""
