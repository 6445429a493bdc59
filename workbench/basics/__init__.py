"""What every layer above the backends speaks of: dtypes, devices, host data and nested data."""
