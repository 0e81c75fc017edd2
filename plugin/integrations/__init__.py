"""The service side of the connectors: their jobs and their stored state."""
