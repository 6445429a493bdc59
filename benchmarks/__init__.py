"""Speed against peers, measured in one run. Start one with `python -m benchmarks.NAME`."""
