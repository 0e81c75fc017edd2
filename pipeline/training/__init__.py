"""Trains the models stored in `pipeline/weights`; see docs/training.md."""
