"""Builds generated C and calls it with NumPy arrays, for tests and benchmarks."""
