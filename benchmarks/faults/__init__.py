"""Fault injection and load benchmarks, on loopback. See `python -m benchmarks.faults --help`."""
