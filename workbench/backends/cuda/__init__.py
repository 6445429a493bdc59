"""The cuda device: CuPy, with kernels of our own for sums and statistics."""
