"""The cpu device: NumPy, with numba kernels for large tensors."""
