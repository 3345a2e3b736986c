"""Application of metrics to the outputs of a trial."""
