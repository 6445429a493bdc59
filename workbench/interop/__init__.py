"""Adapters for PyTorch and JAX. Each is imported only when that library's tensors arrive."""
