"""Operator tasks: backup, restore, diagnostics, data retention and training data export."""
