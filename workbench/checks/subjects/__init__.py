"""The user's function, made into a `Subject`: host arrays in, host arrays out, and no state.

`binding` makes the call a function of one flat list, and `function` runs that in its framework.
"""
