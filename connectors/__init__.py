"""Platform connectors, one package per platform. A connector uses no SQL and no model."""
