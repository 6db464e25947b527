"""CSV, Parquet and folders of them as batches, and files that appear whole. It knows nothing of trees."""
