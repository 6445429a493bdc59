"""The user's function, made into a `Subject`: host arrays in, host arrays out, and no state.

`binding` flattens the call, `libraries` tells whose function it is, and that library's subclass of
`CallableSubject` runs it.
"""
