"""Synchronisation of documents with wiki and CMS pages, independent of the platform."""
