"""Exporting an Ensemble to JSON, ONNX, SQL and Treelite."""
