"""Tracks the sentences that an entry cites across document versions, without a model."""
