"""A document's lifecycle: ingestion, parsing, status, replacement and deletion.

Functions take an open session. A function that changes a document needs that document locked.
"""
