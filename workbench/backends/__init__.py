"""Where the arithmetic happens: one small set of primitives, implemented once per device."""
