"""One reader per file format, and the steps that turn reader output into a `Document`."""
