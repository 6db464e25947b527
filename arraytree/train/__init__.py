"""Training: from a Dataset and a config to an Ensemble."""
