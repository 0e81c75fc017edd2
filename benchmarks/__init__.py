"""Quality and speed benchmarks, each with a baseline for comparison."""
