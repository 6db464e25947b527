"""The scikit-learn classes, one family a file."""
