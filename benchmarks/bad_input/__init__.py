"""Input generators and targets for `benchmarks.limits` and `benchmarks.fuzz`."""
