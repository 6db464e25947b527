"""A fitted model: its trees, predicting from them, pruning them, and its file. It knows nothing of training."""
