"""The document-to-FAQ pipeline. It has no dependency on the web, SQL, queues or platforms."""
