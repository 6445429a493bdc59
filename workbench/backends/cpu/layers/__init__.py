"""The fused layers, each twice: in NumPy, and in a `large_` module as numba loops for float32.

A pair of modules has the same functions. The size of a tensor alone chooses between them, so a
seeded run gives the same numbers whatever has been loaded before.
"""
