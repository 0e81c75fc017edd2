"""The worker process. This is the only package that imports every task."""
