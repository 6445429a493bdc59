"""The fused layers in NumPy. Some have a `large_` twin with the same functions, as numba loops.

Size and dtype alone choose between the two, so a seeded run gives the same numbers whatever has
been loaded before.
"""
