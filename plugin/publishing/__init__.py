"""Builds the FAQ that a target shows, and sends or exports it."""
