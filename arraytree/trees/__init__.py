"""The Tree arrays, the level loop and pruning."""
