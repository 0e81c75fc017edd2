"""Question answering over the stored documents."""
