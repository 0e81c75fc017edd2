"""Access control: `policy` decides who sees a document, and `audience` changes that."""
