"""The split rules. Each is one module here, with a CpuSplitRule for the CPU, and its CUDA twin of the same name."""
