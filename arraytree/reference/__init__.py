"""The estimators' reference text. Their docstrings, the editors' stub and docs/api.md are all made from it."""
