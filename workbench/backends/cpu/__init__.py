"""The cpu device: NumPy, with numba kernels for the statistics of large tensors."""
