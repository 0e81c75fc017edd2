"""Model-based decisions shared by generation, question answering, revisions and mining."""
