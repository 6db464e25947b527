"""The split rules. Each is one module here, with a SplitEvaluator for the CPU, and its CUDA twin of the same name."""
