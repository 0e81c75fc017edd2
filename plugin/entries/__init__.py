"""FAQ entries: generation, review and revalidation against new versions.

A function that changes a document's entries needs that document locked.
"""
