"""Builds training examples from labelled real pages, and trains adapters on them."""
