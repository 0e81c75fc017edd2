"""Collections of entries from several documents.

A transaction locks the documents first, and then the collection.
"""
