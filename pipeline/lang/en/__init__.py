"""English patterns and word lists. No module here loads a model."""
