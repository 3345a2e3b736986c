"""Feature extraction, pair sampling and the neighbor index of the `contrastive` model."""
